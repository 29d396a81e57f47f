"""The record of what readers have entered: a file for each entry, which is never changed."""

import uuid
from datetime import datetime
from pathlib import Path
from typing import ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel, Field

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import digest, read_record, write_record


def time_text(moment: datetime) -> str:
    return moment.astimezone().isoformat(" ", "seconds")


class JournalEntry(BaseModel, frozen=True):
    """The fields that every entry has: who made it, when, and on which slide."""

    STATED: ClassVar[tuple[str, ...]] = ()
    """The fields that hold the reader's judgement, which may be changed in the spreadsheet."""

    slide: str = Field(min_length=1)
    lesion: str = ""
    """The lesion that it is about. Format version 1 had only one, and did not name it."""
    reader: str = ""
    note: str = ""
    time: str = Field(default_factory=lambda: time_text(datetime.now()))
    typed: bool = False
    """Whether it came from the spreadsheet, and not from the viewer."""
    replaces: str = ""
    """The id of the entry whose row was changed to give this one."""
    content_hash: str = ""
    """Of the scan that the reader saw."""
    id: str = Field(default_factory=lambda: f"e{uuid.uuid4().hex[:12]}")

    def as_note(self) -> Self:
        """Return the entry without its judgement."""
        return self

    def as_change(self) -> Self:
        """Return the entry as it counts when it takes the place of another."""
        return self

    def as_typed(self) -> Self:
        return self.model_copy(update={"typed": True})


Kind = TypeVar("Kind", bound=JournalEntry)


class Journal(Generic[Kind]):
    """An append-only record on disk, with a file for each entry, in the order of their names."""

    def __init__(self, folder: Path, kind: type[Kind]) -> None:
        self.folder, self._kind = folder, kind
        self._files: dict[str, Kind] = {}
        self._unreadable: list[str] = []
        self._unsaved: list[str] = []

    @property
    def entries(self) -> list[Kind]:
        """All entries, oldest first."""
        return list({entry.id: entry for _, entry in sorted(self._files.items())}.values())

    @property
    def lost(self) -> list[Path]:
        """The damaged files whose entries have not been put back."""
        known = {_id_part(entry.id) for entry in self._files.values()} if self._unreadable else ()
        return [self.folder / f"{n}.json" for n in self._unreadable if n[-8:] not in known]

    def files(self) -> list[Path]:
        return list(self.folder.glob("[!.]*.json"))

    def refresh(self) -> None:
        """Read what has been added, by any reader."""
        self._unreadable = []
        for file in self.files():
            if file.stem not in self._files:
                try:
                    self._files[file.stem] = read_record(file, self._kind)
                except Slide2PixelError:
                    self._unreadable.append(file.stem)

    def append(self, entry: Kind) -> None:
        """Add an entry at the end. It is on disk only after `save`."""
        names = (*self._files, *self._unreadable)
        last = max((int(name[:7]) for name in names if name[:7].isdigit()), default=0)
        self._put(f"{last + 1:07d}", entry)

    def insert(self, entry: Kind, after: Kind | None) -> None:
        """Add an entry that was made earlier than the last, right after another or at the start."""
        before = max((n for n, each in self._files.items() if each == after), default="0000000")
        place = before[:7]
        earlier = sum(name.startswith(f"{place}_") for name in self._files)
        self._put(f"{place}_{earlier:06d}", entry)  # "_" sorts after the "-" of that place

    def save(self) -> None:
        while self._unsaved:
            write_record(self.folder / f"{self._unsaved[0]}.json", self._files[self._unsaved[0]])
            del self._unsaved[0]

    def forget_unsaved(self) -> None:
        while self._unsaved:
            del self._files[self._unsaved.pop()]

    def _put(self, place: str, entry: Kind) -> None:
        self._files[name := f"{place}-{_id_part(entry.id)}"] = entry
        self._unsaved.append(name)


def _id_part(entry_id: str) -> str:
    return digest(entry_id)[:8]
