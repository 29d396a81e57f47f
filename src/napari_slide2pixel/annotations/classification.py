"""The class and colour in a GeoJSON feature's properties."""

import colorsys
import re
import zlib
from collections.abc import Mapping
from typing import Any

from napari_slide2pixel.annotations.regions import UNCLASSIFIED, Colour, Region
from napari_slide2pixel.annotations.xml import hex_colour
from napari_slide2pixel.files.text import comparable

# QuPath's, scripts', the Digital Slide Archive's, and TIAToolbox's "type".
_CLASS_KEYS = (
    *("classification", "pathClass", "class", "class_name", "className", "classname"),
    *("group", "label", "category", "name", "type"),
)
_NO_CLASS_TYPES = re.compile(
    r"annotation|detection|tile|cell|tmacore|root|polyline|(multi)?(polygon|point|linestring)|"
    r"rectangle|ellipse|circle|feature",
    re.IGNORECASE,
)


def class_in(properties: Mapping[str, Any]) -> str:
    """Return the class that a feature states, or nothing."""
    for key in _CLASS_KEYS:
        name = _name(properties.get(key))
        if name and not (key == "type" and _NO_CLASS_TYPES.fullmatch(name)):
            return name
    return ""


def colour_in(properties: Mapping[str, Any]) -> Colour | None:
    stated = properties.get("classification")
    places = (stated, properties) if isinstance(stated, Mapping) else (properties,)
    colours = (_colour(at.get(key)) for at in places for key in ("color", "colorRGB", "lineColor"))
    return next(filter(None, colours), None)


def properties_for_qupath(region: Region) -> dict[str, Any]:
    """Return a region's properties with its class. QuPath refuses a class that has no colour."""
    properties = dict(region.extras.get("properties", {"objectType": "annotation"}))
    is_unchanged = class_in(properties) == region.class_name
    colour = region.colour or (colour_in(properties) if is_unchanged else None)
    stated = properties.pop("classification", None)
    if isinstance(text := properties.get("color"), str):  # QuPath reads only numbers
        del properties["color"]
        if own := _colour(text):
            properties["color"] = own
    is_only_named = is_unchanged and not stated and properties.get("name") == region.class_name
    if region.class_name == UNCLASSIFIED or is_only_named:
        return properties
    has_names = is_unchanged and isinstance(stated, Mapping) and stated.get("names")
    name = {"names": stated["names"]} if has_names else {"name": region.class_name}
    return properties | {"classification": name | {"color": colour or _own_colour(region)}}


def _name(stated: Any) -> str:
    match stated:
        case {"name": str(name), "parentClass": parent} if name.strip():
            return _name([parent, name])
        case {}:
            return _name(stated.get("name") or stated.get("names") or stated.get("value"))
        case list():
            return ": ".join(filter(None, map(_name, stated)))
        case None | bool():
            return ""
    return str(stated).strip()


def _colour(stated: Any) -> Colour | None:
    match stated:
        case [int(red), int(green), int(blue), *_]:
            return red & 255, green & 255, blue & 255
        case int(packed):
            return packed >> 16 & 255, packed >> 8 & 255, packed & 255
        case str() if stated.startswith("rgb"):
            return _colour([int(each) for each in re.findall(r"\d{1,3}", stated)])
        case str():
            return hex_colour(stated[:7])
    return None


def _own_colour(region: Region) -> Colour:
    """Return a strong colour that is the same for a class in every file."""
    hue = zlib.crc32(ascii(comparable(region.class_name)).encode()) / 2**32
    red, green, blue = (round(255 * each) for each in colorsys.hsv_to_rgb(hue, 0.9, 0.8))
    return red, green, blue
