"""GeoJSON from QuPath and other programs: a collection, a list of features, or a single one."""

import gzip
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations import dsa
from napari_slide2pixel.annotations.classification import (
    class_in,
    colour_in,
    properties_for_qupath,
)
from napari_slide2pixel.annotations.regions import (
    UNCLASSIFIED,
    Region,
    area_from_rings,
    as_points,
    line_from_points,
)
from napari_slide2pixel.files.drafts import atomic

_DECIMALS = 2  # QuPath's own precision
_CHILDREN = ("childObjects", "children")


def parse_geojson(data: bytes) -> list[Region]:
    document = json.loads(data, object_hook=_with_arrays)
    return [region for feature, name in _features(document) for region in _regions(feature, name)]


def on_plane(regions: list[Region], plane: int) -> list[Region]:
    """Return the regions of one focal plane at one time: of those that have any, the nearest."""
    planes = [_stated_plane(region) or (0, 0) for region in regions]  # the first, as in QuPath
    nearest = min(planes, key=lambda own: (own[0], abs(own[1] - plane), own[1]), default=None)
    return [region for region, own in zip(regions, planes, strict=True) if own == nearest]


def write_geojson(path: Path, regions: Iterable[Region], plane: int = 0) -> None:
    """Write regions for QuPath. Those that name no plane join the others', or lie on `plane`."""
    features, ids, regions = [], set(), list(regions)
    time, plane = next(filter(None, map(_stated_plane, regions)), (0, plane))
    default = {"plane": {"c": -1, "z": plane, "t": time}} if time or plane else {}
    for region in regions:
        if (geometry := _rounded(region.geometry)).is_empty:
            continue
        head = {"type": "Feature", **_without(region.extras, "id", "geometry")}
        head["properties"] = properties_for_qupath(region)
        if isinstance(own := region.extras.get("id"), str) and own not in ids:  # not on a copy
            ids.add(head.setdefault("id", own))
        stated = default | region.extras.get("geometry", {})
        head["geometry"] = json.loads(shapely.to_geojson(geometry)) | stated
        if region.nucleus and (nucleus := _rounded(region.nucleus)):
            shape = json.loads(shapely.to_geojson(nucleus))
            head["nucleusGeometry"] = shape | _without(stated, "isEllipse")
        features.append(json.dumps(head, default=np.ndarray.tolist))
    data = (
        '{"type": "FeatureCollection", "features": [\n' + ",\n".join(features) + "\n]}\n"
    ).encode()
    with atomic(path) as draft:
        draft.write_bytes(gzip.compress(data, 6) if path.suffix.lower() == ".gz" else data)


def reshaped(region: Region, geometry: BaseGeometry) -> Region:
    """Return a region with a new outline, and without what was measured on the old one."""
    if geometry is region.geometry or geometry == region.geometry:
        return region
    extras = dict(region.extras)
    for key, stale in (("properties", "measurements"), ("geometry", "isEllipse")):
        if key in extras:
            extras[key] = _without(extras[key], stale)
    return replace(region, geometry=geometry, extras=extras, nucleus=None)


def _without(parsed: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in parsed.items() if key not in keys and value is not None}


def _with_arrays(parsed: dict[str, Any]) -> dict[str, Any]:
    """Pack each polygon as soon as it is parsed. As lists, its vertices take ten times the room."""
    if parsed.get("type") == "Polygon" and "coordinates" in parsed:
        parsed["coordinates"] = [as_points(ring) for ring in parsed["coordinates"]]
    return parsed


def _features(node: Any, title: str = "") -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each feature, nested ones too, with the name of the DSA annotation that holds it."""
    match node:
        case list():
            for each in node:
                title = dsa.title_in(each) or title
                yield from _features(each, title)
        case {"features": inner} | {"root": inner} | {"annotation": {"elements": _} as inner}:
            yield from _features(inner, title)
        case {"elements": elements}:
            yield from _features(list(map(dsa.feature_of, elements)), node.get("name", ""))
        case {"type": "Feature"}:
            yield dsa.unboxed(node), dsa.title_in(node) or title
            for children in map((node.get("properties") or {}).get, _CHILDREN):
                if isinstance(children, list):
                    yield from _features([each for each in children if isinstance(each, dict)])
        case {"type": _}:
            yield {"geometry": node}, title
        case _:
            raise ValueError("it holds something other than features")


def _regions(feature: dict[str, Any], title: str) -> list[Region]:
    geometry, properties = feature["geometry"], feature.get("properties") or {}
    extras = _without(feature, "type", "geometry", "nucleusGeometry", "bbox")
    if properties:
        extras["properties"] = _without(properties, *_CHILDREN)
    if stated := _without(geometry or {}, "type", "coordinates", "geometries", "bbox"):
        extras["geometry"] = stated  # such as the plane
    name, colour = class_in(properties) or title.strip() or UNCLASSIFIED, colour_in(properties)
    nucleus = next(_geometries(feature.get("nucleusGeometry")), None)
    return [Region(part, name, colour, extras, nucleus) for part in _geometries(geometry)]


def _stated_plane(region: Region) -> tuple[int, int] | None:
    """Return the time and the focal plane."""
    match region.extras.get("geometry"):
        case {"plane": {"z": int(z), "t": int(t)}}:
            return t, z
        case {"plane": {"z": int(z)}}:
            return 0, z
    return None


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


def _rounded(exact: BaseGeometry) -> BaseGeometry:
    """Round to QuPath's precision, since it refuses a ring that its own rounding makes invalid."""
    geometry = shapely.transform(exact, lambda points: points.round(_DECIMALS))
    if shapely.get_dimensions(exact) == 2 and not geometry.is_valid:
        return shapely.set_precision(shapely.make_valid(exact), 10**-_DECIMALS)
    return geometry
