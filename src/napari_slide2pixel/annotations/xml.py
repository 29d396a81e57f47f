"""What the XML formats share."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers import expat

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from napari_slide2pixel.annotations.regions import UNCLASSIFIED, Colour
from napari_slide2pixel.errors import Slide2PixelError

DEEPEST_NESTING = 64
_ENCODING_FAULTS = (
    expat.errors.XML_ERROR_INVALID_TOKEN,
    expat.errors.XML_ERROR_INCORRECT_ENCODING,
    expat.errors.XML_ERROR_UNKNOWN_ENCODING,
)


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


def parse_xml(path: Path, data: bytes) -> Element:
    parser = DefusedXMLParser(target=_ShallowBuilder())
    try:
        parser.feed(data)
        root: Element = parser.close()
    except DefusedXmlException as error:
        raise Slide2PixelError(f"{path} declares XML entities, which are not read.") from error
    except (ValueError, LookupError) as error:
        raise Slide2PixelError(
            f"{path} declares an encoding that is not read ({error}). Save it as UTF-8, with "
            'encoding="UTF-8" in its first line.'
        ) from error
    except ParseError as error:
        if expat.errors.messages[error.code] not in _ENCODING_FAULTS:
            raise
        raise Slide2PixelError(
            f"{path} is damaged, or its encoding is neither UTF-8 nor the one that its first line "
            f"declares ({error}). Save it as UTF-8, or export it again."
        ) from error
    return root


def is_set(element: Element, flag: str) -> bool:
    return element.get(flag, "").casefold() in ("1", "true")


def number(text: str | None) -> float:
    """Parse a number, also with the decimal comma that some Windows settings give."""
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
