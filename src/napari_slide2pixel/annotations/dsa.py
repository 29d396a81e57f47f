"""The Digital Slide Archive's own JSON, and the shapes that its GeoJSON gives only as boxes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_slide2pixel.annotations.regions import as_points, ellipse_in

_FIGURES = ("circle", "ellipse", "rectangle", "rectanglegrid")
_PLACES = ("type", "points", "holes", "closed", "center")


def feature_of(element: Mapping[str, Any]) -> dict[str, Any]:
    """Return an element as a GeoJSON feature."""
    kind: str
    coordinates: Any
    match element["type"]:
        case "polyline" if element.get("closed"):
            kind, coordinates = "Polygon", [element["points"], *element.get("holes", ())]
        case "polyline" | "arrow":
            kind, coordinates = "LineString", element["points"]
        case "point":
            kind, coordinates = "Point", element["center"]
        case figure if figure in _FIGURES:
            kind, coordinates = "Polygon", [_outline(element, element["center"])]
        case _:  # heat maps and overlaid images
            return {"type": "Feature", "geometry": None}
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": {key: value for key, value in element.items() if key not in _PLACES},
    }


def title_in(feature: Any) -> str:
    """Return the annotation's name, which only the first of its GeoJSON features holds."""
    match feature:
        case {"properties": {"annotation": {"name": str(name)}}}:
            return name
    return ""


def unboxed(feature: dict[str, Any]) -> dict[str, Any]:
    """Return a feature with its true outline, where it holds the box of a circle or the like."""
    properties = dict(feature.get("properties") or {})
    if properties.get("type") not in _FIGURES or not properties.keys() & {"radius", "width"}:
        return feature
    centre = as_points(feature["geometry"]["coordinates"][0])[:4].mean(axis=0)
    geometry = {"type": "Polygon", "coordinates": [_outline(properties, centre)]}
    del properties["type"]
    return feature | {"geometry": geometry, "properties": properties}


def _outline(figure: Mapping[str, Any], centre: ArrayLike) -> ArrayLike:
    if figure["type"] == "circle":
        reach = (figure["radius"], figure["radius"])
    else:
        reach = (figure["width"] / 2, figure["height"] / 2)
    cos, sin = np.cos(figure.get("rotation", 0)), np.sin(figure.get("rotation", 0))
    corners = np.multiply([(-1, -1), (1, -1), (1, 1), (-1, 1)], reach) @ [(cos, sin), (-sin, cos)]
    corners = corners + np.asarray(centre, float)[:2]
    return ellipse_in(corners) if figure["type"] in ("circle", "ellipse") else corners
