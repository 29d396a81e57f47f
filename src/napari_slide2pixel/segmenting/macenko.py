"""Macenko's stain normalisation. A tile whose two stains cannot be told apart stays as it is."""

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.geometry import Pixels

Stains = NDArray[np.float64]
"""(2, 3): the optical density of haematoxylin and of eosin, each where it is strongest."""

_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
_LEAST_DENSITY, _LEAST_STAINED = 0.15, 0.05
_LEAST_ANGLE = np.radians(5)
_MOST_GAIN = 3  # more would turn noise into nuclei


def find_stains(tile: Pixels) -> Stains | None:
    density = _DENSITY[tile[::2, ::2]].reshape(-1, 3).astype(float)
    stained = density[density.min(axis=1) > _LEAST_DENSITY]
    if len(stained) < max(_LEAST_STAINED * len(density), 16):
        return None
    # Not centred, so that the first axis lies between the stains and no angle wraps around.
    plane = np.linalg.eigh(stained.T @ stained).eigenvectors[:, :0:-1]
    plane *= np.sign(plane[:, 0].sum())
    along, across = (stained @ plane).T
    angles = np.percentile(np.arctan2(across, along), (1, 99))
    if np.ptp(angles) < _LEAST_ANGLE:
        return None
    vectors = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T
    vectors = vectors[np.argsort(-vectors[:, 0])]  # haematoxylin absorbs more red
    strongest = np.percentile(stained @ np.linalg.pinv(vectors), 99, axis=0)
    return vectors * strongest[:, None] if strongest.min() > 0 else None


def normalise_stains(tile: Pixels, reference: Stains) -> Pixels:
    if (own := find_stains(tile)) is None:
        return tile
    gains = np.linalg.norm(reference, axis=1) / np.linalg.norm(own, axis=1)
    mapping = np.linalg.pinv(own) @ (reference * np.minimum(1, _MOST_GAIN / gains)[:, None])
    density = np.maximum(_DENSITY[tile] @ mapping.astype(np.float32), 0)
    return np.asarray(np.clip(np.rint(256 * np.exp(-density) - 1), 0, 255), np.uint8)
