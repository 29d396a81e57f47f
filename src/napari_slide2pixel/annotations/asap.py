"""ASAP's XML, with the Camelyon data sets' groups for exclusions."""

from collections import defaultdict
from xml.etree.ElementTree import Element

import shapely
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import (
    UNCLASSIFIED,
    Region,
    area_from_rings,
    as_points,
    box_around,
    line_from_points,
    without,
)
from napari_slide2pixel.annotations.xml import hex_colour, named, number

_CLASS_OF_GROUP = {"": UNCLASSIFIED, "None": UNCLASSIFIED, "_0": "Tumor", "_1": "Tumor"}
_METASTASIS, _NOT_METASTASIS = {"metastasis", "metastases"}, {"negative", "normal"}


def parse_asap(root: Element) -> list[Region]:
    colours = {each.get("Name"): each.get("Color") for each in root.iterfind("AnnotationGroups/*")}
    groups = defaultdict(list)
    for element in root.iterfind("Annotations/Annotation"):
        group = element.get("PartOfGroup", "").strip()
        colour = hex_colour(colours.get(group) or element.get("Color"))
        name = _CLASS_OF_GROUP.get(group, group)
        region = Region(_geometry(element), name, colour, named(element.get("Name"), name))
        groups[group.casefold()].append(region)

    def taken(*names: str) -> list[Region]:
        return [region for name in names for region in groups.pop(name, [])]

    from_all, from_numbered = taken("exclusion"), taken("_2")
    # Beside any other class, normal tissue is a class of its own.
    from_metastasis = taken(*_NOT_METASTASIS) if _METASTASIS & groups.keys() else []
    own_cuts = dict.fromkeys(("_0", "_1"), from_numbered) | dict.fromkeys(
        _METASTASIS, from_metastasis
    )
    return [
        region
        for name, regions in groups.items()
        for region in without(regions, from_all + own_cuts.get(name, []))
    ]


def _geometry(element: Element) -> BaseGeometry:
    listed = element.findall("Coordinates/Coordinate")
    listed.sort(key=lambda each: number(each.get("Order", "0")))
    points = as_points([(number(each.get("X")), number(each.get("Y"))) for each in listed])
    match element.get("Type", "Polygon").casefold():
        case "dot" | "pointset":
            return shapely.MultiPoint(points) if len(points) > 1 else line_from_points(points)
        case "measurement":
            return line_from_points(points)
        case "rectangle" if len(points) == 2:
            return area_from_rings(box_around(points))
        case _:
            return area_from_rings(points)
