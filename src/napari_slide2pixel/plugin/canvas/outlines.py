"""Between a geometry and the single run of vertices that a Shapes layer holds for it."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import area_from_rings, ellipse_in, line_from_points
from napari_slide2pixel.plugin.canvas.placement import Points

MOST_SHOWN_VERTICES = 100_000
_POINT_MARK = np.array([(0, 0), (6, 0), (-6, 0), (0, 0), (0, 6), (0, -6)])


def outline(geometry: BaseGeometry) -> Points:
    return _joined(geometry, _lines(geometry))


def shown_outlines(geometries: Sequence[BaseGeometry]) -> list[Points]:
    """Return outlines, thinned where together they hold more vertices than napari draws well."""
    lines, tolerance = [_lines(geometry) for geometry in geometries], 2
    while tolerance <= 32 and sum(len(line) for own in lines for line in own) > MOST_SHOWN_VERTICES:
        lines = [[_thinned(line, tolerance) for line in own] for own in lines]
        tolerance *= 2
    return [_joined(geometry, own) for geometry, own in zip(geometries, lines, strict=True)]


def with_detail(edited: NDArray[np.float32], shown: NDArray[np.float32], full: Points) -> Points:
    """Put the vertices that were thinned out back into each edge that the user left alone."""
    places, rest = [], iter(enumerate(full.astype(np.float32).tolist()))
    for vertex in shown.tolist():
        places.append(next(place for place, point in rest if point == vertex))
    ends = [tuple(vertex) for vertex in (*shown.tolist(), shown[0].tolist())]
    runs = dict(zip(pairwise(ends), np.split(full, places[1:]), strict=True))
    own = [tuple(vertex) for vertex in (*edited.tolist(), edited[0].tolist())]
    return np.concatenate([runs.get(edge, [edge[0]]) for edge in pairwise(own)])


def geometry_of(points: Points, kind: str) -> BaseGeometry:
    if kind in ("line", "path"):
        return line_from_points(points)
    if kind == "ellipse":  # held as the four corners of its box
        points = ellipse_in(points)
    areas = [area for area in map(area_from_rings, _rings(points)) if area.area]
    return reduce(shapely.symmetric_difference, areas) if areas else line_from_points(points)


def _lines(geometry: BaseGeometry) -> list[Points]:
    parts = shapely.get_rings(geometry) if isinstance(geometry, shapely.Polygon) else [geometry]
    return [shapely.get_coordinates(part) for part in parts]


def _thinned(line: Points, tolerance: float) -> Points:
    if len(line) < 5:
        return line
    thin = shapely.simplify(shapely.linestrings(line), tolerance, preserve_topology=False)
    kept = shapely.get_coordinates(thin)
    if len(kept) < 4 or (kept[0] != line[0]).any():  # it must still show, and start where it did
        return np.vstack([line[: -1 : max(1, len(line) // 8)], line[-1:]])
    return kept


def _joined(geometry: BaseGeometry, lines: list[Points]) -> Points:
    """Return one run of vertices, which goes back to its first after each hole."""
    outer, *holes = lines
    if isinstance(geometry, shapely.Point):
        return np.asarray(outer + _POINT_MARK)
    if not holes:
        return outer[:-1] if isinstance(geometry, shapely.Polygon) else outer
    return np.concatenate([outer, *(part for hole in holes for part in (hole, outer[:1]))])


def _rings(points: Points) -> Iterator[list[tuple[float, float]]]:
    """Split a run of vertices wherever it comes back to one."""
    path: dict[tuple[float, float], None] = {}
    for x, y in points.tolist():
        if (x, y) in path:
            ring = []
            while next(reversed(path)) != (x, y):
                ring.append(path.popitem()[0])
            yield [(x, y), *reversed(ring)]
        path[x, y] = None
    yield list(path)
