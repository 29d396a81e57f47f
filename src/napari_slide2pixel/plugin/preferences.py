"""What the widgets remember from one day to the next."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.storage import cache_folder, read_record, write_record


class Preferences(BaseModel, frozen=True):
    model: Path | None = None
    reader: str = ""
    blind: bool = False


def remembered() -> Preferences:
    with suppress(Slide2PixelError):
        return read_record(_file(), Preferences)
    return Preferences()


def remember(**choices: object) -> None:
    with suppress(Slide2PixelError):
        write_record(_file(), remembered().model_copy(update=choices))


def _file() -> Path:
    return cache_folder() / "preferences.json"
