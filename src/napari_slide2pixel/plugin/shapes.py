"""Annotations as a Shapes layer, and any Shapes layer as annotations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from napari.layers import Layer, Shapes
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import (
    UNCLASSIFIED,
    Annotations,
    Region,
    area_from_rings,
    line_from_points,
)
from napari_slide2pixel.plugin.placement import Points, from_data, layer_to_slide, to_data
from napari_slide2pixel.plugin.slide_layer import LayerData
from napari_slide2pixel.reports.colours import CLASS_COLOURS

SOURCE_KEY = "slide2pixel.annotations"
CLASS_FEATURE = "class"
_POINT_MARK = np.array([(0, 0), (6, 0), (-6, 0), (0, 0), (0, 6), (0, -6)])


@dataclass(frozen=True)
class ShapesSource:
    """Where a layer came from. napari keeps only float32, so unedited shapes are looked up here."""

    path: Path
    originals: dict[bytes, Region]


def annotation_layer_data(annotations: Annotations, path: Path) -> LayerData:
    parts = [
        replace(region, geometry=part)
        for region in annotations.regions
        for part in shapely.get_parts(region.geometry)
    ]
    vertices = [to_data(_outline(part.geometry)).astype(np.float32) for part in parts]
    names = [part.class_name for part in parts]
    colours = dict(zip(dict.fromkeys(names), cycle(CLASS_COLOURS), strict=False))
    colours |= {p.class_name: "#" + bytes(p.colour).hex() for p in parts if p.colour}
    originals = {shown.tobytes(): part for shown, part in zip(vertices, parts, strict=True)}
    options = {
        "name": f"{path.name.partition('.')[0]} annotations",
        "ndim": 2,
        "shape_type": ["polygon" if part.has_area else "path" for part in parts] or "polygon",
        "features": pd.DataFrame({CLASS_FEATURE: pd.Series(names, dtype=object)}),
        "feature_defaults": {CLASS_FEATURE: names[-1] if names else UNCLASSIFIED},
        "edge_color": [colours[name] for name in names] or CLASS_COLOURS[0],
        "face_color": "transparent",  # napari fills some polygons with holes wrongly
        "opacity": 1.0,
        "metadata": {SOURCE_KEY: ShapesSource(path, originals)},
    }
    return vertices, options, "shapes"


def class_names(layer: Shapes) -> list[str]:
    names = layer.features.get(CLASS_FEATURE, [None] * layer.nshapes)
    return [UNCLASSIFIED if pd.isna(name) or name == "" else str(name) for name in names]


def annotations_of(layer: Shapes, slide_layer: Layer) -> Annotations:
    """Return a layer's shapes in a slide's pixels."""
    source = layer.metadata.get(SOURCE_KEY)
    originals = source.originals if source else {}
    matrix, offset = layer_to_slide(layer, slide_layer)
    regions = []
    for vertices, kind, name in zip(layer.data, layer.shape_type, class_names(layer), strict=False):
        region = originals.get(vertices.tobytes()) or Region(_drawn(from_data(vertices), kind))
        placed = shapely.transform(region.geometry, lambda points: points @ matrix + offset)
        regions.append(replace(region, geometry=placed, class_name=name))
    return Annotations(regions)


def _outline(geometry: BaseGeometry) -> Points:
    """Return one run of vertices, which goes back to its first after each hole."""
    if isinstance(geometry, shapely.Point):
        return np.asarray(shapely.get_coordinates(geometry) + _POINT_MARK)
    if not isinstance(geometry, shapely.Polygon):
        return shapely.get_coordinates(geometry)
    outer, *holes = map(shapely.get_coordinates, shapely.get_rings(geometry))
    if not holes:
        return outer[:-1]
    return np.concatenate([outer, *(part for hole in holes for part in (hole, outer[:1]))])


def _drawn(points: Points, kind: str) -> BaseGeometry:
    if kind in ("line", "path"):
        return line_from_points(points)
    if kind == "ellipse":  # held as the four corners of its box
        angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
        axes = np.array([points[1] - points[0], points[3] - points[0]]) / 2
        points = points.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ axes
    areas = [area for area in map(area_from_rings, _rings(points)) if area.area]
    return reduce(shapely.symmetric_difference, areas) if areas else line_from_points(points)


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
