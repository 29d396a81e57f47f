"""Which slides' scores or doses each reader has been shown, so that `blind` can be trusted.

Every showing adds a small file of its own, so several readers can write at once with no lock.
"""

import platform
import re
import uuid
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from napari_slide2pixel.files.storage import digest, read_record, write_record
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.review.journal import JournalEntry, Kind
from napari_slide2pixel.review.verdicts import Review


def reader_key(reader: str) -> str:
    """Return a folder name for a reader. With no name, it stands for this computer's user."""
    if not (name := comparable(reader)):
        return f"unnamed-{digest(platform.node(), str(Path.home()))[:10]}"
    return f"{re.sub('[^a-z0-9]+', '_', name)[:30]}-{digest(name)[:10]}"


def slide_keys(record: SlideRecord) -> set[str]:
    """Return a slide's content hash and its name: its dose shows even before it is hashed."""
    return {f"name:{record.name}", record.content_hash or ""} - {""}


class _Showing(BaseModel, frozen=True):
    reader: str
    slides: list[str]


class Sightings:
    """What was shown to whom, kept in the `sightings` folder of `root`."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "sightings"
        self._showings: dict[Path, frozenset[str]] = {}

    def seen_by(self, reader: str) -> set[str]:
        """Return the keys of the slides that a reader has been shown, in any window."""
        return set[str]().union(*map(self._slides_in, self._files(reader)))

    def add(self, reader: str, keys: Iterable[str]) -> None:
        """Record a showing. A named reader also takes on what was shown here to no name."""
        unnamed = self._files("") if comparable(reader) else []
        if new := set(keys).union(*map(self._slides_in, unnamed)) - self.seen_by(reader):
            file = self._folder / reader_key(reader) / f"{uuid.uuid4().hex[:12]}.json"
            write_record(file, _Showing(reader=reader, slides=sorted(new)))
        for file in unnamed:
            file.unlink(missing_ok=True)

    def _files(self, reader: str) -> list[Path]:
        return list((self._folder / reader_key(reader)).glob("[!.]*.json"))

    def _slides_in(self, file: Path) -> frozenset[str]:
        if file not in self._showings:
            self._showings[file] = frozenset(read_record(file, _Showing).slides)
        return self._showings[file]


def seen_by_the_journal(review: Review, reader: str, recorded: set[str]) -> set[str]:
    """Return what a reader's entries prove was shown, beyond the `recorded` sightings.

    An entry that was not blind, on a slide that no sighting or blind verdict had revealed, was
    made beside the open table, which shows every slide.
    """
    seen, revealed, saw_table = set[str](), set(recorded), False
    for verdict in _by(reader, review.verdicts.entries):
        if not verdict.blind:
            seen |= _keys(verdict)
            saw_table |= not (verdict.typed or _keys(verdict) & revealed)
        if verdict.verdict:
            revealed |= _keys(verdict)
    saw_table |= any(not _keys(each) & revealed for each in _by(reader, review.dismissals.entries))
    if saw_table:
        return seen.union(*map(slide_keys, review.results.records.copy().values()))
    return seen


def _by(reader: str, entries: Iterable[Kind]) -> list[Kind]:
    name = comparable(reader)
    return [entry for entry in entries if comparable(entry.reader) == name]


def _keys(entry: JournalEntry) -> set[str]:
    return {f"name:{entry.slide}", entry.content_hash} - {""}
