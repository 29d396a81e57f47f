"""QuPath's GeoJSON: a collection, a bare list of features, or a single one."""

import json
from collections.abc import Iterator
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import (
    UNCLASSIFIED,
    Region,
    area_from_rings,
    as_points,
    line_from_points,
)


def parse_geojson(data: bytes) -> list[Region]:
    document = json.loads(data)
    features = document if isinstance(document, list) else document.get("features", [document])
    regions = []
    for feature in features:
        properties = feature.get("properties") or {}
        geometry = feature["geometry"] if feature["type"] == "Feature" else feature
        class_name, colour = _classification(properties)
        regions += [Region(part, class_name, colour) for part in _geometries(geometry)]
    return regions


def _geometries(geometry: dict[str, Any] | None) -> Iterator[BaseGeometry]:
    if geometry is None:
        return
    match geometry["type"], geometry.get("coordinates", []):
        case "Polygon", rings:
            yield from (area_from_rings(outline, rings[1:]) for outline in rings[:1])
        case "MultiPolygon", polygons:
            parts = [area_from_rings(rings[0], rings[1:]) for rings in polygons if rings]
            areas = [part for part in shapely.get_parts(parts) if part.area] if parts else []
            whole = shapely.MultiPolygon(areas)
            yield whole if whole.is_valid else shapely.union_all(areas)
        case "LineString", points:
            yield line_from_points(points)
        case "MultiLineString", lines:
            yield from map(line_from_points, lines)
        case "Point", point:
            yield line_from_points([point])
        case "MultiPoint", points:
            yield shapely.MultiPoint(as_points(points))
        case "GeometryCollection", _:
            for part in geometry["geometries"]:
                yield from _geometries(part)
        case kind, _:
            raise ValueError(f"{kind!r} is not a kind of geometry")


def _classification(properties: dict[str, Any]) -> tuple[str, tuple[int, int, int] | None]:
    stated = properties.get("classification") or {}
    if isinstance(stated, str):
        stated = {"name": stated}
    name = stated.get("name") or ": ".join(stated.get("names", ())) or properties.get("name")
    colour = None
    match stated.get("color", stated.get("colorRGB", properties.get("color"))):
        case [int(red), int(green), int(blue), *_]:
            colour = (red & 255, green & 255, blue & 255)
        case int(packed):
            colour = (packed >> 16 & 255, packed >> 8 & 255, packed & 255)
    return str(name or "").strip() or UNCLASSIFIED, colour
