"""Aperio ImageScope's XML."""

from xml.etree.ElementTree import Element

import shapely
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
from napari_slide2pixel.annotations.xml import named, number

_RESULTS_LAYER = "3"
_FREEHAND, _RECTANGLE, _ELLIPSE, _ARROW, _RULER = "01234"


def parse_imagescope(root: Element) -> list[Region]:
    regions = []
    for position, layer in enumerate(root.iterfind("Annotation"), 1):
        if layer.get("Type") == _RESULTS_LAYER:  # repeats the outline that was analysed
            continue
        blue, green, red = (int(layer.get("LineColor") or 0) & 0xFFFFFF).to_bytes(3)
        outlines: list[Region] = []
        negatives: list[Region] = []
        for element in layer.iterfind("Regions/Region"):
            text = element.get("Text", "").strip()
            name = layer.get("Name", "").strip() or text or f"Layer {position}"
            region = Region(_geometry(element), name, (red, green, blue), named(text, name))
            (negatives if element.get("NegativeROA") == "1" else outlines).append(region)
        regions += without(outlines, negatives)
    return regions


def _geometry(element: Element) -> BaseGeometry:
    listed = element.iterfind("Vertices/*")
    points = as_points([(number(each.get("X")), number(each.get("Y"))) for each in listed])
    kind = element.get("Type", _FREEHAND)
    if kind in (_ARROW, _RULER) or len(points) < 2:
        return line_from_points(points)
    if kind == _ELLIPSE and len(points) <= 4:
        return area_from_rings(ellipse_in(box_around(points)))
    if kind == _RECTANGLE and len(points) == 2:
        return area_from_rings(box_around(points))
    if kind in (_FREEHAND, _RECTANGLE, _ELLIPSE):
        return area_from_rings(points)
    return shapely.MultiPoint(points)  # such as the counter's marks
