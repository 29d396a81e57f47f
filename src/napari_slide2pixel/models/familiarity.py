"""How far a slide's features lie from those of the slides that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors.numpy import load_file, save

from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.progress import Progress

SAMPLE_TILES = 32
_KEPT_TILES = 1000
_FENCE = 3  # Tukey's, for values that are far out


def sample_rows(count: int, size: int = SAMPLE_TILES) -> NDArray[np.intp]:
    """Return the tiles that stand for a slide. They are always computed exactly."""
    return np.sort(np.random.default_rng(0).permutation(count)[:size])


@dataclass(frozen=True, eq=False)
class FamiliarTiles:
    """Features of some training tiles, and the distance beyond which a slide is unfamiliar."""

    directions: NDArray[np.float16]
    """Some training tiles' features, at unit length."""
    limit: float

    @classmethod
    def of(
        cls, bags: Sequence[ArrayLike], parts: Sequence[NDArray[np.intp]], progress: Progress
    ) -> "FamiliarTiles":
        """Sample the training tiles, and set the limit by slides' distances to other parts."""
        kept, owners = [], []
        for index in sample_rows(len(bags), _KEPT_TILES):
            progress("Sampling the training tiles", int(index), len(bags))
            bag = np.asarray(bags[index])
            kept.append(_unit(bag[sample_rows(len(bag), ceil_div(_KEPT_TILES, len(bags)))]))
            owners += [index] * len(kept[-1])
        directions = np.vstack(kept)
        distances: list[float] = []
        for part in parts:
            others = directions[~np.isin(owners, part)]
            for bag in map(np.asarray, (bags[index] for index in part)):
                progress("Comparing the training slides", len(distances), len(bags))
                distances.append(_distance(bag[sample_rows(len(bag))], others))
        lower, upper = np.percentile(distances, (25, 75))
        return cls(
            directions.astype(np.float16), max(float(upper + _FENCE * (upper - lower)), 1e-6)
        )

    @classmethod
    def load(cls, path: Path) -> "FamiliarTiles":
        arrays = load_file(path)
        return cls(arrays["directions"], arrays["limit"].item())

    def to_bytes(self) -> bytes:
        return save({"directions": self.directions, "limit": np.array([self.limit])})

    def strangeness(self, sample: Features) -> float:
        """Return a slide's distance as a share of the limit: above 1 it is unfamiliar."""
        return _distance(sample, self.directions.astype(np.float32)) / self.limit


def _distance(sample: Features, directions: Features) -> float:
    """Return the median cosine distance from a slide's tiles to their nearest training tile.

    A lesion or a fold does not move the median.
    """
    return float(np.median(1 - (_unit(sample) @ directions.T).max(axis=1)))


def _unit(features: Features) -> Features:
    return np.asarray(features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-12))
