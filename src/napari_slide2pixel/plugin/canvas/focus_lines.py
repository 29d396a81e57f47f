"""A model's outlines as lines. As Shapes they would be slow, and could pass for annotations."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_slide2pixel.geometry import Box
from napari_slide2pixel.plugin.canvas.placement import Points, to_data
from napari_slide2pixel.results.foci import Focus
from napari_slide2pixel.tissue.coverage import Patch

MOST_VERTICES = 20_000
"""With more, only the outlines around the view are drawn, in the detail that the screen shows."""
_MOST_RINGS = 200  # more would hide the tissue, so they shrink to dots
_RING_SIDE = 3  # line widths


class FocusLines:
    """The outlines of some foci or patches, to be drawn at any zoom."""

    def __init__(self, foci: Sequence[Focus | Patch]) -> None:
        self._outlines = np.array([focus.outline for focus in foci], object)
        self._bounds = shapely.bounds(self._outlines).reshape(-1, 4)
        self._is_crowded = shapely.get_num_coordinates(self._outlines).sum() > MOST_VERTICES
        self._drawn: tuple[float, Box | None] | None = None

    def __len__(self) -> int:
        return len(self._outlines)

    def suit(self, width: float, seen: Box) -> bool:
        """Tell whether the lines that were last given still serve for a line width and a view."""
        if not self._drawn or self._drawn[0] != width:
            return False
        reach = self._drawn[1]
        return reach is None or bool(_square(reach).covers(_square(seen)))

    def segments(self, width: float, seen: Box) -> Points:
        """Return the lines as a Vectors layer's data. Both arguments are in level-0 pixels.

        A focus that is too small for its line to show gets a ring around it.
        """
        outlines, bounds, reach = self._outlines, self._bounds, None
        if self._is_crowded:
            margin = max(seen.width, seen.height)
            reach = Box(seen.x - margin, seen.y - margin, 3 * margin, 3 * margin)
            is_near = shapely.intersects(shapely.envelope(outlines), _square(reach))
            outlines, bounds = outlines[is_near], bounds[is_near]
        self._drawn = (width, reach)

        side = width * (_RING_SIDE if len(outlines) <= _MOST_RINGS else 1)
        is_small = (bounds[:, 2:] - bounds[:, :2]).max(axis=1) < side
        centres = (bounds[is_small, :2] + bounds[is_small, 2:]) / 2
        rings = shapely.box(*(centres - side / 2).T, *(centres + side / 2).T)
        lines = shapely.boundary(outlines[~is_small])
        if reach:
            lines = shapely.clip_by_rect(lines, *_square(reach).bounds)
            lines = shapely.simplify(lines, width / 4, preserve_topology=False)
        return segments_of(np.concatenate([lines, shapely.boundary(rings)]))


def brackets(focus: Focus, width: float) -> Points:
    """Return four corners that stand clear of a focus, as a Vectors layer's data."""
    left, top, right, bottom = np.add(focus.outline.bounds, np.array([-4, -4, 4, 4]) * width)
    arm = 3 * width
    corners = [
        [(x + across, y), (x, y), (x, y + down)]
        for x, across in ((left, arm), (right, -arm))
        for y, down in ((top, arm), (bottom, -arm))
    ]
    return segments_of(np.asarray(shapely.linestrings(corners)))


def segments_of(lines: NDArray[np.object_]) -> Points:
    """Return the start and the run of each straight piece of some lines, as a layer's data."""
    points, owners = shapely.get_coordinates(shapely.get_parts(lines), return_index=True)
    data = to_data(points)
    pieces = np.stack([data[:-1], np.diff(data, axis=0)], axis=1)
    return np.asarray(pieces[owners[:-1] == owners[1:]])


def _square(box: Box) -> shapely.Polygon:
    return shapely.box(box.x, box.y, box.x + box.width, box.y + box.height)
