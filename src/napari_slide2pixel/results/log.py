"""A table that readers add to, and in which a spreadsheet can neither block nor lose a row.

Each entry is first saved as a file of its own in the journal. The table is the journal together
with what users have typed into it.
"""

import uuid
from datetime import datetime
from pathlib import Path
from typing import Generic, TypeVar

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.storage import locked, read_record, unguarded, write_record, write_table
from napari_slide2pixel.tables import read_table

# A spreadsheet turns 00123 into 123 and rewrites times, so only these count as edits.
_EDITABLE = ("verdict", "grade", "note", "dismissed")


class Entry(BaseModel, frozen=True):
    slide: str = Field(min_length=1)
    reader: str = ""
    note: str = ""
    time: str = Field(default_factory=lambda: datetime.now().astimezone().isoformat(" ", "seconds"))
    id: str = Field(default_factory=lambda: f"e{uuid.uuid4().hex[:12]}")


Kind = TypeVar("Kind", bound=Entry)


class Log(Generic[Kind]):
    def __init__(self, path: Path, kind: type[Kind]) -> None:
        self.path, self._kind = path, kind
        self.entries: list[Kind] = []
        """Oldest first."""
        self.fault = ""
        """Why the table is behind the journal, or was not understood."""
        self._journal = path.parent / "journal" / path.stem
        self._saved: dict[str, Kind] = {}
        self._merge()

    def add(self, entry: Kind) -> None:
        with locked(self._journal / ".lock", f"{self.path} is being saved. Try again.", wait=10):
            count = sum(1 for _ in self._journal.glob("[!.]*.json"))
            write_record(self._journal / f"{count:07d}-{entry.id}.json", entry)
            self.update_table()

    def update_table(self) -> None:
        rows = self._merge()
        if rows and not self.fault:
            try:
                write_table(self.path, pd.DataFrame(rows, dtype=object))
            except Slide2PixelError:
                self.fault = (
                    f"{self.path.name} is open in another program. Your entries are saved, and "
                    "will appear in it with the next one."
                )

    def _merge(self) -> list[dict[str, object]]:
        """Set the entries, and return the rows that the table should have."""
        self.fault = ""
        for file in sorted(self._journal.glob("[!.]*.json")):
            if file.name not in self._saved:
                try:
                    self._saved[file.name] = read_record(file, self._kind)
                except Slide2PixelError:
                    continue  # the table has it too
        unlisted = {entry.id: entry for _, entry in sorted(self._saved.items())}
        try:
            listed = self._read_table(unlisted)
        except Slide2PixelError as error:
            self.fault = f"{error} Until then the file is left alone, and entries are kept apart."
            self.entries = [entry for _, entry in sorted(self._saved.items())]
            return []
        order = {self._saved[name].id: place for place, name in enumerate(sorted(self._saved))}
        merged = listed + [(entry, {}) for entry in unlisted.values()]
        # A sorted sheet must not change which entry is the last. A typed row follows the one above.
        places, place = [], -1
        for entry, _ in merged:
            places.append(place := order.get(entry.id, place))
        merged = [pair for _, pair in sorted(zip(places, merged, strict=True), key=lambda p: p[0])]
        self.entries = [entry for entry, _ in merged]
        own = [name for name in self._kind.model_fields if name not in Entry.model_fields]
        first = dict.fromkeys(["slide", *own])
        return [{**first, **entry.model_dump(), **extras} for entry, extras in merged]

    def _read_table(self, unlisted: dict[str, Kind]) -> list[tuple[Kind, dict[str, str]]]:
        """Return each row's entry, and its cells in the user's own columns."""
        if not self.path.exists():
            return []
        fields, listed = self._kind.model_fields, []
        for number, row in read_table(self.path, ["slide"], fields).items():
            cells = {name: unguarded(cell) for name, cell in row.items()}
            typed: dict[str, object] = {"time": ""}
            if saved := unlisted.pop(cells.get("id", ""), None):
                typed = saved.model_dump()
            for name in cells.keys() & fields.keys():
                if name in _EDITABLE or (cells[name] and not saved):
                    typed[name] = cells[name]
            try:
                entry = self._kind.model_validate(typed)
            except ValidationError as error:
                fault = error.errors()[0]
                raise Slide2PixelError(
                    f"Correct the {fault['loc'][0]} in row {number} of {self.path}: {fault['msg']}."
                ) from error
            listed.append((entry, {name: cells[name] for name in cells if name not in fields}))
        return listed
