"""A table that readers add to, and in which a spreadsheet can neither block nor lose a row.

Each entry is first saved as a file of its own in the journal. The table is the journal together
with what users have typed into it.
"""

import uuid
from collections.abc import Container
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Generic, TypeVar

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.storage import (
    digest,
    locked,
    read_record,
    unguarded,
    write_record,
    write_table,
)
from napari_slide2pixel.tables import read_table

# A spreadsheet turns 00123 into 123 and rewrites times, so only these count as edits.
_EDITABLE = ("verdict", "grade", "note", "dismissed")


class Entry(BaseModel, frozen=True):
    slide: str = Field(min_length=1)
    reader: str = ""
    note: str = ""
    time: str = Field(default_factory=lambda: datetime.now().astimezone().isoformat(" ", "seconds"))
    content_hash: str = ""
    """Of the scan that the reader saw."""
    id: str = Field(default_factory=lambda: f"e{uuid.uuid4().hex[:12]}")


Kind = TypeVar("Kind", bound=Entry)


class Log(Generic[Kind]):
    def __init__(self, path: Path, kind: type[Kind], slides: Container[str]) -> None:
        self.path, self._kind, self._slides = path, kind, slides
        self.entries: list[Kind] = []
        """Oldest first."""
        self.misread = self.behind = ""
        """Why the table was not understood, and why it lacks the last entries."""
        self._journal = path.parent / "journal" / path.stem
        self._files: dict[str, Kind] = {}
        self._own_cells: dict[str, dict[str, str]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Read what other readers have added, and what was typed into the table."""
        for file in self._journal.glob("[!.]*.json"):
            if file.name not in self._files:
                with suppress(Slide2PixelError):  # the table has it too
                    self._files[file.name] = read_record(file, self._kind)
        # The journal gives the order, so sorting the sheet changes nothing. Typed rows come last.
        saved = {entry.id: entry for _, entry in sorted(self._files.items())}
        try:
            self.entries, self.misread = list((saved | self._read_table(saved)).values()), ""
        except Slide2PixelError as error:
            self.entries = list(saved.values())
            self.misread = f"{error} Until then, what was typed in it does not count."

    def add(self, entry: Kind) -> None:
        with locked(self._journal / ".lock", f"{self.path} is being saved. Try again.", wait=10):
            self.refresh()
            self.entries.append(entry)
            saved = {each.id for each in self._files.values()}
            last = max((int(name[:7]) for name in self._files if name[:7].isdigit()), default=0)
            for number, new in enumerate((e for e in self.entries if e.id not in saved), last + 1):
                write_record(self._journal / f"{number:07d}-{digest(new.id)[:8]}.json", new)
            if not self.misread:
                self._write_table()

    def _write_table(self) -> None:
        own = [name for name in self._kind.model_fields if name not in Entry.model_fields]
        first = dict.fromkeys(["slide", *own])
        rows = [
            first | each.model_dump() | self._own_cells.get(each.id, {}) for each in self.entries
        ]
        try:
            write_table(self.path, pd.DataFrame(rows, dtype=object))
            self.behind = ""
        except Slide2PixelError:
            self.behind = (
                f"{self.path.name} is open in another program. Your entries are saved, and will "
                "appear in it with the next one."
            )

    def _read_table(self, saved: dict[str, Kind]) -> dict[str, Kind]:
        fields, listed = self._kind.model_fields, dict[str, Kind]()
        rows = read_table(self.path, ["slide"], fields) if self.path.exists() else {}
        for number, row in rows.items():
            cells = {name: unguarded(cell) for name, cell in row.items()}
            if not cells.get("id") or cells["id"] in listed:  # typed, or copied from another row
                cells["id"] = f"t{digest(cells)[:12]}"
            typed: dict[str, object] = {"time": ""}
            typed |= {name: cell for name, cell in cells.items() if cell and name in fields}
            if before := saved.get(cells["id"]):
                edits = {name: cells[name] for name in _EDITABLE if name in cells}
                is_other = cells["slide"].lstrip("0") != before.slide.lstrip("0")
                if is_other and cells["slide"] in self._slides:
                    edits |= {"slide": cells["slide"], "content_hash": ""}
                typed = before.model_dump() | edits
            try:
                listed[cells["id"]] = self._kind.model_validate(typed)
            except ValidationError as error:
                fault = error.errors()[0]
                raise Slide2PixelError(
                    f"Correct the {fault['loc'][0]} in row {number} of {self.path}: {fault['msg']}."
                ) from error
            self._own_cells[cells["id"]] = {
                name: cells[name] for name in cells if name not in fields
            }
        return listed
