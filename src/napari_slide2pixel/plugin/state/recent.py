"""The studies that were read last, each with the slide that was open."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import read_record, write_record
from napari_slide2pixel.plugin.state.preferences import data_folder

_MOST_STUDIES = 8


class _Recent(BaseModel):
    slides: dict[str, str] = {}


def recent_studies() -> dict[Path, str]:
    """Return the results folders, the latest first, each with its last slide's name or ""."""
    with suppress(Slide2PixelError):
        return {Path(path): name for path, name in read_record(_file(), _Recent).slides.items()}
    return {}


def note_study(results: Path, slide: str | None = None) -> None:
    """Put a study first. With no slide given, it keeps its last one."""
    known = recent_studies()
    latest = [
        (results, slide or known.pop(results, "")),
        *(e for e in known.items() if e[0] != results),
    ]
    with suppress(Slide2PixelError):
        write_record(
            _file(), _Recent(slides={str(path): name for path, name in latest[:_MOST_STUDIES]})
        )


def _file() -> Path:
    return data_folder() / "recent.json"
