"""What the XML formats share."""

import re
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder

from defusedxml.ElementTree import DefusedXMLParser

from napari_slide2pixel.annotations.regions import UNCLASSIFIED, Colour

DEEPEST_NESTING = 64


class _ShallowBuilder(TreeBuilder):
    _depth = 0

    def start(self, tag: Any, attributes: Any, /) -> Element:
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise RecursionError
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)


def parse_xml(text: str) -> Element:
    parser = DefusedXMLParser(target=_ShallowBuilder())
    parser.feed(text)
    root: Element = parser.close()
    return root


def number(text: str | None) -> float:
    """These programs write a decimal comma where Windows is set to one."""
    if text is None:
        raise ValueError("a coordinate is missing")
    return float(text.replace(",", "."))


def named(name: str | None, class_name: str) -> dict[str, Any]:
    """Return a region's extras. With no class, a name would be read back as one."""
    if not name or class_name in (name, UNCLASSIFIED):
        return {}
    return {"properties": {"objectType": "annotation", "name": name}}


def hex_colour(text: str | None) -> Colour | None:
    if not (text and re.fullmatch("#[0-9a-fA-F]{6}", text)):
        return None
    red, green, blue = bytes.fromhex(text[1:])
    return red, green, blue
