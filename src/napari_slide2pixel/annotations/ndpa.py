"""Hamamatsu NDP.view's NDPA. Its coordinates are nanometres from the glass slide's centre."""

from xml.etree.ElementTree import Element

import numpy as np
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import (
    UNCLASSIFIED,
    Region,
    area_from_rings,
    box_around,
    ellipse_in,
    line_from_points,
)
from napari_slide2pixel.annotations.xml import hex_colour, number


def parse_ndpa(root: Element) -> list[Region]:
    regions = []
    for view in root.iterfind("ndpviewstate"):
        if (unit := view.findtext("coordformat", "nanometers").strip()) != "nanometers":
            raise ValueError(f"its coordinates are in {unit!r}, not nanometres")
        name = view.findtext("title", "").strip() or UNCLASSIFIED
        regions += [
            Region(_geometry(element), name, hex_colour(element.get("color")))
            for element in view.iterfind("annotation")
        ]
    return regions


def _geometry(element: Element) -> BaseGeometry:
    if element.find("radius") is not None:
        centre, radius = np.array(_point(element)), number(element.findtext("radius"))
        return area_from_rings(ellipse_in(box_around([centre - radius, centre + radius])))
    if element.find("pointlist") is not None:
        points = [_point(each) for each in element.iterfind("pointlist/point")]
        is_open = element.findtext("closed", "1").strip() == "0"
        return line_from_points(points) if is_open else area_from_rings(points)
    ends = [end for end in ("", "1", "2") if element.find(f"x{end}") is not None]
    return line_from_points([_point(element, end) for end in ends])  # a pin, a ruler or an arrow


def _point(element: Element, end: str = "") -> tuple[float, float]:
    return number(element.findtext(f"x{end}")), number(element.findtext(f"y{end}"))
