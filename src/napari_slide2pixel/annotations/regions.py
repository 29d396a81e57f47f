"""A pathologist's annotations, whatever their file format."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.truth import Centres, Truth
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.geometry import Box, Mask

UNCLASSIFIED = "Unclassified"

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Region:
    """One annotated shape, with its class.

    Attributes:
        geometry: A shapely geometry in level-0 pixels. A point or a line covers no pixel.
        class_name: The class, such as `Necrosis`.
        colour: The class's (red, green, blue) from 0 to 255, where the file gives one.
        extras: What else QuPath's feature held, such as a name and measurements, to be written
            back.
        nucleus: The nucleus of a QuPath cell, in the same coordinates as its outline.
    """

    geometry: BaseGeometry
    class_name: str = UNCLASSIFIED
    colour: Colour | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)
    nucleus: BaseGeometry | None = None

    def transformed(self, move: Callable[[NDArray[np.float64]], NDArray[np.float64]]) -> "Region":
        """Return a copy of the region with all its points moved.

        Args:
            move: A function from (n, 2) points, as (x, y), to their new places.
        """
        geometry, nucleus = shapely.transform(np.array([self.geometry, self.nucleus]), move)
        return replace(self, geometry=geometry, nucleus=nucleus)

    @property
    def has_area(self) -> bool:
        """Whether the shape encloses an area, unlike a point or a line."""
        return bool(shapely.get_dimensions(self.geometry) == 2)


class Annotations(Truth):
    """The annotated shapes of one slide. `read_annotations` reads them from a file.

    Args:
        regions: The shapes, in level-0 pixels. Empty ones are dropped.

    Attributes:
        regions: The shapes, points and lines included.
        classes: The sorted class names of the shapes that have an area.
    """

    def __init__(self, regions: Iterable[Region]) -> None:
        self.regions = [region for region in regions if not region.geometry.is_empty]
        self._areas = [region for region in self.regions if region.has_area]
        self.classes = sorted({region.class_name for region in self._areas})

    def __len__(self) -> int:
        return len(self.regions)

    def _contains(self, xs: Centres, ys: Centres, classes: set[str]) -> Mask:
        mask = np.zeros((len(ys), len(xs)), bool)
        for index in self._index.query(shapely.box(xs[0] - 1, ys[0] - 1, xs[-1] + 1, ys[-1] + 1)):
            region = self._areas[index]
            if comparable(region.class_name) not in classes:
                continue
            left, top, right, bottom = region.geometry.bounds
            across = slice(*np.searchsorted(xs, (left, right)))
            down = slice(*np.searchsorted(ys, (top, bottom)))
            shapely.prepare(region.geometry)
            # The nudge gives a centre that lies on an edge to exactly one side of it.
            mask[down, across] |= shapely.contains_xy(
                region.geometry, xs[across] + 2e-7, ys[down, None] + 1e-7
            )
        return mask

    def covers(self, box: Box) -> bool:
        """Tell whether any annotated area, of any class, reaches inside a box.

        Args:
            box: A rectangle in level-0 pixels.
        """
        inside = shapely.box(
            box.x + 0.5, box.y + 0.5, box.x + box.width - 0.5, box.y + box.height - 0.5
        )
        return bool(self._index.query(inside, predicate="intersects").size)

    def stray_note(self, scanned: Box) -> str:
        """Return a warning about shapes that lie outside the slide, or "" if none does.

        Args:
            scanned: The slide's scanned part, as `Slide.bounds` gives it.
        """
        x, y, width, height = scanned
        left, top, right, bottom = (
            shapely.bounds([r.geometry for r in self.regions]).reshape(-1, 4).T
        )
        strays = np.count_nonzero(
            (right < x) | (bottom < y) | (left > x + width) | (top > y + height)
        )
        if not strays:
            return ""
        return (
            f"{strays} of {len(self)} annotations lie outside the slide. They may belong to "
            "another slide, or have been drawn at another scale."
        )

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree([region.geometry for region in self._areas])


def as_points(coordinates: ArrayLike) -> NDArray[np.float64]:
    """Return (n, 2) points. Raises ValueError for anything else."""
    if isinstance(coordinates, list) and set(map(len, coordinates)) == {2}:  # thrice as fast
        points = np.fromiter(itertools.chain.from_iterable(coordinates), float).reshape(-1, 2)
    else:
        points = np.asarray(coordinates, float)
    if not points.size:
        return np.empty((0, 2))
    if points.ndim != 2 or points.shape[1] < 2 or not (abs(points) < 1e10).all():
        raise ValueError("a coordinate is not a pair of finite numbers")
    return points[:, :2]


def area_from_rings(outline: ArrayLike, holes: Iterable[ArrayLike] = ()) -> BaseGeometry:
    """Return a valid area from hand-drawn rings, or a line or point where they enclose nothing."""
    points = as_points(outline)
    if len(points) < 3:
        return line_from_points(points)
    inner = [ring for ring in map(as_points, holes) if len(ring) >= 3]
    polygon = shapely.Polygon(points, inner)
    if polygon.is_valid:
        return polygon
    outer, *cuts = (
        shapely.make_valid(shapely.Polygon(ring), method="structure", keep_collapsed=False)
        for ring in (points, *inner)
    )
    return line_from_points(points) if outer.is_empty else outer - shapely.union_all(cuts)


def ellipse_in(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the outline of the ellipse that fills a box, given the box's four corners in turn."""
    angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    axes = np.array([corners[1] - corners[0], corners[3] - corners[0]]) / 2
    return np.asarray(
        corners.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ axes
    )


def box_around(coordinates: ArrayLike) -> NDArray[np.float64]:
    points = as_points(coordinates)
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def without(
    regions: Iterable[Region], cuts: Sequence[Region], *, keep_islands: bool = False
) -> list[Region]:
    """Return regions with exclusions cut out. An exclusion may reach outside its outline.

    An island is an outline that lies wholly inside an exclusion.
    """
    index = shapely.STRtree([cut.geometry for cut in cuts if cut.has_area])
    remains = []
    for region in regions:
        near = index.geometries[index.query(region.geometry)]
        if keep_islands:
            near = near[~shapely.contains_properly(near, region.geometry)]
        if region.has_area and near.size:
            region = replace(region, geometry=region.geometry - shapely.union_all(near))
        remains.append(region)
    return remains


def line_from_points(coordinates: ArrayLike) -> BaseGeometry:
    points = as_points(coordinates)
    if len(points) and not np.ptp(points, axis=0).any():
        return shapely.Point(points[0])
    return shapely.LineString(points)
