"""Aperio ImageScope's XML, and HALO's, which differs in naming its kinds of shape."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import (
    Region,
    area_from_rings,
    as_points,
    box_around,
    ellipse_in,
    line_from_points,
    without,
)
from napari_slide2pixel.annotations.strokes import Stroke, joined
from napari_slide2pixel.annotations.xml import is_set, named, number

_RESULTS_LAYER = "3"
_KIND_OF_NUMBER = {"0": "polygon", "1": "rectangle", "2": "ellipse", "3": "arrow", "4": "ruler"}
_NO_CLASS = re.compile(r"|description|layer \d+|-?\d*[.,]\d+|\d{3,}", re.IGNORECASE)


def parse_imagescope(root: Element) -> list[Region]:
    regions = []
    for position, layer in enumerate(root.iterfind("Annotation"), 1):
        if layer.get("Type") == _RESULTS_LAYER:  # repeats the outline that was analysed
            continue
        elements = layer.findall("Regions/Region")
        is_halo = any(each.get("Type", "").isalpha() for each in elements)
        outlines = [each for each in elements if not is_set(each, "NegativeROA")]
        negatives = [each for each in elements if is_set(each, "NegativeROA")]
        regions += without(
            _regions(layer, position, outlines),
            list(_regions(layer, position, negatives)),
            keep_islands=is_halo,
        )
    return regions


def _regions(layer: Element, position: int, elements: Iterable[Element]) -> Iterator[Region]:
    title, (attribute, description) = _class_in(layer.get("Name")), _attributes(layer)
    unnamed = description or layer.get("Name", "").strip() or f"Layer {position}"
    blue, green, red = (int(layer.get("LineColor") or 0) & 0xFFFFFF).to_bytes(3)

    def region(geometry: BaseGeometry, drawn: Stroke) -> Region:
        name = drawn.class_name or unnamed
        return Region(geometry, name, (red, green, blue), named(drawn.text, name))

    freehand = []
    for element in elements:
        listed, text = element.iterfind("Vertices/*"), element.get("Text", "").strip()
        points = as_points([(number(each.get("X")), number(each.get("Y"))) for each in listed])
        own, remark = _attributes(element)
        name = title or own or attribute or text or remark
        drawn = Stroke(points, name, text, is_set(element, "HasEndcaps"))
        kind = element.get("Type", "0").casefold()
        if (kind := _KIND_OF_NUMBER.get(kind, kind)) == "polygon":
            freehand.append(drawn)
        else:
            yield region(_figure(kind, points), drawn)
    for drawn in joined(freehand):
        is_line = drawn.is_line and drawn.gap > drawn.length / 10
        yield region((line_from_points if is_line else area_from_rings)(drawn.points), drawn)


def _attributes(element: Element) -> tuple[str, str]:
    """Return the class that a layer's or a region's attributes give, and its description."""
    name = description = ""
    for attribute in element.iterfind("Attributes/Attribute"):
        heading, value = attribute.get("Name", "").strip(), attribute.get("Value", "").strip()
        if heading.casefold() == "description":
            description = value
        elif value or not heading.isdigit():  # a region's heading is only its column's number
            name = name or _class_in(value or heading)
    return name, description


def _class_in(text: str | None) -> str:
    """Return a name, unless it is a program's default or a measurement."""
    name = (text or "").strip()
    return "" if _NO_CLASS.fullmatch(name) else name


def _figure(kind: str, points: NDArray[np.float64]) -> BaseGeometry:
    if kind in ("arrow", "ruler") or len(points) < 2:
        return line_from_points(points)
    if kind == "ellipse" and len(points) <= 4:
        return area_from_rings(ellipse_in(box_around(points)))
    if kind == "rectangle" and len(points) == 2:
        return area_from_rings(box_around(points))
    if kind in ("rectangle", "ellipse"):
        return area_from_rings(points)
    if kind == "pin" or kind.isdigit():  # such as the counter's marks
        return shapely.MultiPoint(points)
    raise ValueError(f"{kind!r} is not a kind of shape")
