"""QuPath's GeoJSON: a collection, a bare list of features, or a single one."""

import gc
import gzip
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import (
    UNCLASSIFIED,
    Colour,
    Region,
    area_from_rings,
    as_points,
    line_from_points,
)
from napari_slide2pixel.storage import atomic

_DECIMALS = 2  # QuPath's own precision


def parse_geojson(text: str) -> list[Region]:
    with _collector_paused():
        document = json.loads(text, object_hook=_with_arrays)
    features = document if isinstance(document, list) else document.get("features", [document])
    return [region for feature in features for region in _regions(feature)]


def write_geojson(path: Path, regions: Iterable[Region]) -> None:
    features, ids = [], set()
    for region in regions:
        if (geometry := _rounded(region)).is_empty:
            continue
        head = {"type": "Feature", **_without(region.extras, "id", "geometry")}
        head["properties"] = _properties(region)
        if isinstance(own := region.extras.get("id"), str) and own not in ids:  # not on a copy
            ids.add(head.setdefault("id", own))
        shape = json.loads(shapely.to_geojson(geometry)) | region.extras.get("geometry", {})
        features.append(json.dumps(head | {"geometry": shape}))
    data = (
        '{"type": "FeatureCollection", "features": [\n' + ",\n".join(features) + "\n]}\n"
    ).encode()
    with atomic(path) as draft:
        draft.write_bytes(gzip.compress(data, 6) if path.suffix.lower() == ".gz" else data)


def reshaped(region: Region, geometry: BaseGeometry) -> Region:
    """Return a region with a new outline, and without what was measured on the old one."""
    if geometry is region.geometry or geometry == region.geometry:
        return region
    extras = _without(region.extras, "nucleusGeometry")
    for key, stale in (("properties", "measurements"), ("geometry", "isEllipse")):
        if key in extras:
            extras[key] = _without(extras[key], stale)
    return replace(region, geometry=geometry, extras=extras)


def _without(parsed: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in parsed.items() if key not in keys and value is not None}


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A list for each vertex sets off Python's garbage collector again and again, for nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _with_arrays(parsed: dict[str, Any]) -> dict[str, Any]:
    """Pack each polygon as soon as it is parsed. As lists, its vertices take ten times the room."""
    if parsed.get("type") == "Polygon":
        parsed["coordinates"] = [as_points(ring) for ring in parsed["coordinates"]]
    return parsed


def _regions(feature: dict[str, Any]) -> list[Region]:
    geometry = feature["geometry"] if feature["type"] == "Feature" else feature
    extras = _without(feature, "type", "geometry") if geometry is not feature else {}
    if stated := _without(geometry or {}, "type", "coordinates", "geometries"):
        extras["geometry"] = stated  # such as the plane
    class_name, colour = _classification(extras.get("properties", {}))
    return [Region(part, class_name, colour, extras) for part in _geometries(geometry)]


def _geometries(geometry: dict[str, Any] | None) -> Iterator[BaseGeometry]:
    if geometry is None:
        return
    match geometry["type"], geometry.get("coordinates", []):
        case "Polygon", rings:
            yield from (area_from_rings(outline, rings[1:]) for outline in rings[:1])
        case "MultiPolygon", polygons:
            parts = [area_from_rings(rings[0], rings[1:]) for rings in polygons if len(rings)]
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


def _classification(properties: Mapping[str, Any]) -> tuple[str, Colour | None]:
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


def _rounded(region: Region) -> BaseGeometry:
    """QuPath rounds what it reads, and refuses a ring that is then invalid."""
    geometry = shapely.transform(region.geometry, lambda points: points.round(_DECIMALS))
    if region.has_area and not geometry.is_valid:
        return shapely.set_precision(shapely.make_valid(region.geometry), 10**-_DECIMALS)
    return geometry


def _properties(region: Region) -> dict[str, Any]:
    properties = dict(region.extras.get("properties", {"objectType": "annotation"}))
    if _classification(properties)[0] != region.class_name:
        properties.pop("classification", None)
        if region.class_name != UNCLASSIFIED:
            colour = {"color": region.colour} if region.colour else {}
            properties["classification"] = {"name": region.class_name, **colour}
    return properties
