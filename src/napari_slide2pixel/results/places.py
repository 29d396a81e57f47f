"""Finding slides again after they, or their results, have been moved."""

import itertools
import ntpath
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from pydantic import BaseModel

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import read_record, write_record
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.slides.formats import slides_under
from napari_slide2pixel.slides.slide import Slide, open_slide

PLACES_FILE = "places.json"


class SlideNotFoundError(Slide2PixelError):
    """A scored slide is no longer where it was. The user can name its new folder."""


class _Folders(BaseModel):
    slides: list[str] = []


def parts_of(recorded: str) -> tuple[str, ...]:
    """Split a path that any system may have written."""
    return PureWindowsPath(recorded).parts


class Places:
    """Finds the files of a results folder's slides, also after they have been moved or renamed."""

    def __init__(self, results: ResultsFolder) -> None:
        self._file, self._folders = results.path / PLACES_FILE, _Folders()
        self._results = results
        self._listed: dict[str, list[Path]] = {}
        with suppress(Slide2PixelError):
            self._folders = read_record(self._file, _Folders)

    def add(self, folder: Path) -> None:
        """Look in a folder too, and remember it with the results where they can be written."""
        chosen = str(folder.absolute())
        self._listed.pop(chosen, None)
        self._folders.slides = list(dict.fromkeys([chosen, *self._folders.slides]))
        with suppress(Slide2PixelError):
            write_record(self._file, self._folders)

    def find(self, record: SlideRecord) -> Iterator[Path]:
        """Yield the files that may be the slide, the likeliest first."""
        parts = parts_of(record.path)[1:]
        tails = [Path(*parts[start:]) for start in range(len(parts))]
        roots = [*map(Path, self._folders.slides), self._file.parent.parent]
        guesses = [Path(record.path), *(root / tail for tail in tails for root in roots)]
        yield from filter(os.path.exists, dict.fromkeys(guesses) if parts else ())
        for folder in self._folders.slides:
            if folder not in self._listed:
                self._listed[folder] = slides_under(Path(folder))
            yield from (path for path in self._listed[folder] if (path.name,) == parts[-1:])

    def _renamed(self, record: SlideRecord) -> Iterator[Path]:
        """Yield the files of the slide's size, near where it was, that no record names."""
        beside = [path for path in Path(record.path).parent.glob("*") if path.is_file()]
        for path in (*beside, *itertools.chain(*self._listed.values())):
            with suppress(OSError):
                if path.stat().st_size == record.file_bytes and not self._is_named(path):
                    yield path

    def _is_named(self, path: Path) -> bool:
        return any(each.path == str(path) for each in self._results.records.copy().values())

    def open(self, record: SlideRecord, *, for_preview: bool = False) -> Slide:
        """Open the slide that was scored, checking its content, since names can repeat.

        The first time, that reads the whole file. For a preview, the same path and length will do.
        """
        fault = f"{record.path or record.name} was not found."
        cropped = self._results.is_cropped(record) is not False
        for path in itertools.chain(self.find(record), self._renamed(record)):
            try:
                slide = open_slide(path, mpp=record.mpp, cropped=cropped)
                is_as_left = (path, path.stat().st_size) == (Path(record.path), record.file_bytes)
                if (for_preview and is_as_left) or record.content_hash in (
                    None,
                    slide.content_hash,
                ):
                    return slide
                fault = f"{path} has changed since it was scored, or is another slide."
            except Slide2PixelError as error:
                fault = str(error)
            if path == Path(record.path):
                raise Slide2PixelError(fault + " Score it again." * (record.logit is not None))
        raise SlideNotFoundError(fault, "slides")


def annotations_beside(slide: Path, record: SlideRecord) -> Path | None:
    """Return the slide's annotation file, taking it to have moved with the slide."""
    if not record.annotations:
        return None
    if slide != Path(record.path):
        with suppress(ValueError):  # they were on different drives
            way = ntpath.relpath(record.annotations, ntpath.dirname(record.path))
            if (moved := slide.parent.joinpath(*parts_of(way))).exists():
                return moved.resolve()
    return Path(record.annotations)
