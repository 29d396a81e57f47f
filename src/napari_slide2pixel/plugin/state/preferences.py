"""What the widgets remember from one day to the next."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs
from pydantic import BaseModel, Field

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import cache_folder, read_record, write_record

DATA_VARIABLE = "SLIDE2PIXEL_DATA"
LEAST_OPACITY = 0.2
"""Fainter overlays could be taken for none."""


class Preferences(BaseModel, frozen=True):
    """The choices that a new window starts with."""

    model: Path | None = None
    reader: str = ""
    blind: bool = False
    hides_overlays: bool = False
    overlay_opacity: float = Field(default=1.0, ge=LEAST_OPACITY, le=1)
    shows_overview: bool = True


def remembered() -> Preferences:
    """Return the saved preferences, or the defaults if they cannot be read."""
    with suppress(Slide2PixelError):
        return read_record(_file(), Preferences)
    return Preferences()


def remember(**choices: object) -> None:
    """Save some preferences, and leave the others as they are."""
    with suppress(Slide2PixelError):
        write_record(_file(), remembered().model_copy(update=choices))


def data_folder() -> Path:
    """Return the folder for the user's work outside any study. Unlike the cache, it must last."""
    chosen = os.environ.get(DATA_VARIABLE)
    return Path(chosen or platformdirs.user_data_dir("slide2pixel", False)).absolute()


def _file() -> Path:
    return cache_folder() / "preferences.json"
