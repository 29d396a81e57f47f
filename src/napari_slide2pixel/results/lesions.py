"""Telling a model's lesions apart: by name, by colour, and in the names of files."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar

from napari_slide2pixel.annotations.regions import Colour
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.text import comparable

Array = TypeVar("Array")

MOST_LESIONS = 32
_COLOURS: dict[str, Colour] = {  # none is a hue of H&E, or the orange of a warning
    "Green": (0, 200, 83),
    "Yellow": (255, 214, 0),
    "Blue": (0, 110, 255),
    "Teal": (0, 121, 107),
    "Brown": (121, 72, 20),
    "Lime": (174, 234, 0),
    "Navy": (10, 25, 110),
    "Olive": (110, 115, 0),
}


def place_of(lesion: str, lesions: Sequence[str]) -> int:
    """Return which of some lesions a name means, in any letter case."""
    for place, name in enumerate(lesions):
        if comparable(name) == comparable(lesion):
            return place
    raise Slide2PixelError(f"There is no class {lesion!r}, only {', '.join(lesions)}.")


def colour_name(place: int) -> str:
    return list(_COLOURS)[place % len(_COLOURS)]


def colour_at(place: int) -> Colour:
    return _COLOURS[colour_name(place)]


def numbered(name: str, place: int) -> str:
    """Return the name of a lesion's file: the plain one for the first, `tiles-2.csv` for others."""
    path = PurePath(name)
    return f"{path.stem}-{place + 1}{path.suffix}" if place else name


def joined(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Return the lesions' arrays for one file. The names of later ones start with `2/`, `3/`."""
    return {
        _prefix(place) + name: array
        for place, arrays in enumerate(parts)
        for name, array in arrays.items()
    }


def part_of(arrays: Mapping[str, Array], place: int) -> dict[str, Array]:
    """Return one lesion's arrays of those that were `joined`."""
    named = ((name.rpartition("/"), array) for name, array in arrays.items())
    return {own: array for (first, slash, own), array in named if first + slash == _prefix(place)}


def _prefix(place: int) -> str:
    return f"{place + 1}/" if place else ""
