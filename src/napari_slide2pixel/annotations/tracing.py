"""From a mask's pixels to their outline."""

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.geometry import Box, Mask


def traced(mask: Mask, box: Box) -> BaseGeometry:
    """Return exactly the area of a mask's pixels, where the mask is spread over a box."""
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    runs = shapely.box(columns[::2], rows[::2], columns[1::2], rows[::2] + 1)
    area = shapely.simplify(shapely.union_all(runs), 0)
    height, width = mask.shape
    return shapely.transform(
        area, lambda xy: xy * (box.width, box.height) / (width, height) + box[:2]
    )


def patches(
    labels: NDArray[np.int64], x: int, y: int
) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    """Return the label and exact area of each connected patch of an image that lies at (x, y)."""
    height, width = labels.shape
    upright, level = np.ones((height, width + 1), bool), np.ones((height + 1, width), bool)
    upright[:, 1:-1], level[1:-1] = labels[:, 1:] != labels[:, :-1], labels[1:] != labels[:-1]
    lines = np.concatenate([_lines(level, upright), _lines(upright.T, level.T)[..., ::-1]])
    areas = shapely.get_parts(shapely.polygonize(shapely.linestrings(lines + np.array([x, y]))))
    columns, rows = (shapely.get_coordinates(shapely.point_on_surface(areas)) - (x, y)).T
    return labels[rows.astype(int), columns.astype(int)], areas


def _lines(edges: Mask, crossing: Mask) -> NDArray[np.int64]:
    """Return the ends of the straight runs of pixel edges, cut wherever another edge meets them."""
    met = np.pad(crossing, ((0, 1), (0, 0))) | np.pad(crossing, ((1, 0), (0, 0)))
    rows, starts = np.nonzero(edges & met[:, :-1])
    ends = np.nonzero(edges & met[:, 1:])[1] + 1
    return np.column_stack([starts, rows, ends, rows]).reshape(-1, 2, 2)
