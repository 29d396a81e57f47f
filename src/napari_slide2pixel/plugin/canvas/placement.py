"""Between our frame, (x, y) from a pixel's corner, and napari's, (y, x) from its centre."""

from typing import Any

import numpy as np
from napari.layers import Layer
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.float64]


def to_data(points: ArrayLike) -> Points:
    """Return (x, y) points as a layer's data coordinates."""
    return np.flip(np.asarray(points, np.float64), -1) - 0.5


def from_data(coordinates: ArrayLike) -> Points:
    return np.flip(np.asarray(coordinates, np.float64)[..., -2:], -1) + 0.5


def world_to_slide(slide_layer: Layer, position: ArrayLike) -> Points:
    return from_data(slide_layer.world_to_data(np.asarray(position)[-2:]))


def slide_to_world(slide_layer: Layer, point: ArrayLike) -> Points:
    return np.asarray(slide_layer.data_to_world(to_data(point)))


def layer_to_slide(layer: Layer, slide_layer: Layer) -> tuple[Points, Points]:
    """Return (matrix, offset) such that `points @ matrix + offset` are slide pixels.

    The points are in the layer's own pixels. Going through the world makes any transform count.
    """
    reach = 2.0**16  # far apart, so that rounding does not grow toward a slide's far corner
    origin, *ends = (
        world_to_slide(slide_layer, layer.data_to_world([0] * (layer.ndim - 2) + [*to_data(point)]))
        for point in ((0, 0), (reach, 0), (0, reach))
    )
    return ((np.array(ends) - origin) / reach).round(12), origin.round(6)


def grid_transform(slide_layer: Layer, cell: float = 1) -> dict[str, Any]:
    """Return the transform of a layer whose pixels are `cell` slide pixels wide."""
    return {
        "scale": cell * slide_layer.scale,
        # napari scales about the first pixel's centre.
        "translate": slide_layer.translate + (cell - 1) / 2 * slide_layer.scale,
        "affine": slide_layer.affine.affine_matrix.copy(),
        "units": slide_layer.units,
    }
