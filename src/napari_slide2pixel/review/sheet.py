"""The spreadsheet copy of a journal: what was typed into it, and whether it is damaged."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Generic

import pandas as pd
from pydantic import ValidationError

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import digest, unguarded, write_table
from napari_slide2pixel.files.tables import read_table
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.journal import Journal, JournalEntry, Kind, time_text

RENAMED_COLUMN = "slide_now"


@dataclass(frozen=True)
class _Row(Generic[Kind]):
    number: int
    cells: dict[str, str]
    saved: Kind | None
    """The entry that its id names."""
    says: Kind


class Sheet(Generic[Kind]):
    """A CSV file with a row for each entry. Columns that users add to it are kept."""

    def __init__(self, path: Path, kind: type[Kind], results: ResultsFolder) -> None:
        self.path, self._kind, self._results = path, kind, results
        self.absent = 0
        """How many of the journal's entries it lacked when it was last read."""
        self._own_cells: dict[str, dict[str, str]] = {}

    def write(self, entries: Sequence[Kind]) -> None:
        own = [name for name in self._kind.model_fields if name not in JournalEntry.model_fields]
        rows = []
        for entry in entries:
            row = dict.fromkeys(["slide", *own]) | entry.model_dump()
            if entry.slide not in (
                names := self._results.names_for(entry.slide, entry.content_hash)
            ):
                row[RENAMED_COLUMN] = "; ".join(names)
            rows.append(row | self._own_cells.get(entry.id, {}))
        write_table(self.path, pd.DataFrame(rows, dtype=object))
        self.absent = 0

    def read_into(self, journal: Journal[Kind]) -> bool:
        """Add to the journal what was typed, and tell whether there was any.

        Raises `Slide2PixelError`, and adds nothing, if the sheet is damaged or not understood.
        """
        saved = {entry.id: entry for entry in journal.entries}
        rows = list(self._rows(saved))
        listed = {row.cells.get("id", "") for row in rows}
        absent = [entry for entry in saved.values() if entry.id not in listed]
        self.absent = len(absent)
        changed = [row for row in rows if not (row.saved and _is_same(row.says, row.saved))]
        typed = [
            (row, entry)
            for row in changed
            if (entry := self._as_entry(row, saved, listed.__contains__))
        ]
        displaced = absent + [row.saved for row in changed if row.saved]
        for row, _ in typed:
            self._require_sound(row, displaced, is_last=row is rows[-1])
        for row, entry in typed:
            self._place(journal, row, entry, rows)
        return bool(typed)

    def _rows(self, saved: dict[str, Kind]) -> Iterator[_Row[Kind]]:
        fields, seen = self._kind.model_fields, set()
        table = read_table(self.path, ["slide"], fields) if self.path.exists() else {}
        for number, row in table.items():
            cells = {name: unguarded(cell) for name, cell in row.items()}
            if cells.get("id") in seen:  # copied from another row
                cells = {name: cells[name] for name in cells if name in self._typable}
            seen.add(cells.get("id", ""))
            seen.discard("")
            before = saved.get(cells.get("id", ""))
            own = {n: cell for n, cell in cells.items() if n not in (*fields, RENAMED_COLUMN)}
            says = self._understood(number, cells, before)
            self._own_cells[says.id] = own
            yield _Row(number, cells, before, says)

    @property
    def _typable(self) -> tuple[str, ...]:
        return ("slide", "lesion", "reader", "note", *self._kind.STATED)

    def _understood(self, number: int, cells: dict[str, str], before: Kind | None) -> Kind:
        if before:
            # A spreadsheet turns 00123 into 123 and rewrites times, so only these can be edits.
            edits = {n: cells[n] for n in ("note", *self._kind.STATED) if n in cells}
            values = before.model_dump() | edits
            name = self._slide_named(cells["slide"])
            if name and _bare(cells["slide"]) != _bare(before.slide):
                values["slide"] = name
        else:
            values = {n: cell for n, cell in cells.items() if cell and n in self._kind.model_fields}
            values["slide"] = self._slide_named(cells["slide"]) or cells["slide"]
            values = {"id": "", "time": "", **values}
        try:
            return self._kind.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise Slide2PixelError(
                f"Correct the {fault['loc'][0]} in row {number} of {self.path}: {fault['msg']}."
            ) from error

    def _slide_named(self, typed: str) -> str | None:
        records = self._results.records
        if typed in records:
            return typed
        alike = [name for name in records.copy() if _bare(name) == _bare(typed)]
        return alike[0] if len(alike) == 1 else None

    def _as_entry(
        self, row: _Row[Kind], saved: dict[str, Kind], is_listed: Callable[[str], bool]
    ) -> Kind | None:
        """Return a changed or new row as an entry; None if the journal has it already."""
        says, before = row.says, row.saved
        if not before and _is_whole_id(says.id):  # its file in the journal was lost
            return says.as_typed()
        reader = row.cells.get("reader", "")
        if before and _bare(reader) == _bare(before.reader):
            reader = ""  # anyone may have changed the row
        if before and _is_same(says, before, note=False):
            says = says.as_note()
        elif before:
            says = says.as_change()
        replaces = before.id if before else ""
        rivals = [
            each.id
            for each in saved.values()
            if each.typed and (each.replaces, each.slide) == (replaces, says.slide)
        ]
        other_finding = {says.lesion} - {"", self._results.run.lesions[0]}
        # A spreadsheet that stays open saves the same edit again, without the row made from it.
        for attempt in itertools.count():
            own_id = f"t{digest(_statement(says), reader, replaces, attempt, *other_finding)[:12]}"
            if own_id not in saved:
                break
            if not is_listed(own_id) and (not before or own_id in rivals[-1:]):
                return None
        self._own_cells[own_id] = self._own_cells.pop(says.id, {})
        record = self._results.records.get(says.slide)
        content = before.content_hash if before and before.slide == says.slide else ""
        update = {
            "id": own_id,
            "lesion": says.lesion or self._results.run.lesions[0],
            "reader": reader,
            "replaces": replaces,
            "time": time_text(datetime.fromtimestamp(self.path.stat().st_mtime)),
            "content_hash": content or (record and record.content_hash) or "",
        }
        return says.model_copy(update=update).as_typed()

    def _require_sound(self, row: _Row[Kind], displaced: list[Kind], *, is_last: bool) -> None:
        """Tell typing from damage. `displaced` are the entries whose rows are gone or changed."""
        fault = ""
        if row.saved:
            content = row.cells.get("content_hash") or row.saved.content_hash
            if content != row.saved.content_hash or any(
                _is_same(row.says, other) and other.replaces != row.saved.id for other in displaced
            ):
                fault = "has the id of another row, as after sorting only some of the columns"
        elif not _is_whole_id(row.says.id):
            ends_early = is_last and not self.path.read_bytes().rstrip(b"\0").endswith(
                (b"\n", b"\r")
            )
            if (ends_early and self.absent) or any(_is_start(row, each) for each in displaced):
                fault = "is cut off, or has lost its id"
            elif row.says.slide not in self._results.records:
                raise Slide2PixelError(
                    f"Row {row.number} of {self.path} names {row.says.slide!r}, which is no slide "
                    "of this study."
                )
        if fault:
            raise Slide2PixelError(f"{self.path} is damaged: row {row.number} {fault}.")

    def _place(
        self, journal: Journal[Kind], row: _Row[Kind], entry: Kind, rows: list[_Row[Kind]]
    ) -> None:
        if row.saved and "typed" not in row.cells:
            # In a sheet of format version 1, an edited row kept its place among the others.
            journal.insert(entry, after=row.saved)
        elif not row.saved and _is_whole_id(row.says.id):
            numbers = {each.says.id: each.number for each in rows}
            own = (_seconds(entry), row.number)
            earlier = [e for e in journal.entries if (_seconds(e), numbers.get(e.id, 0)) < own]
            journal.insert(entry, after=earlier[-1] if earlier else None)
        else:
            journal.append(entry)


def _statement(entry: JournalEntry, *, note: bool = True) -> tuple[object, ...]:
    stated = (getattr(entry, name) for name in entry.STATED)
    return entry.slide, *stated, " ".join(entry.note.split()) if note else ""


def _is_same(first: JournalEntry, second: JournalEntry, *, note: bool = True) -> bool:
    return _statement(first, note=note) == _statement(second, note=note)


def _is_start(row: _Row[Kind], entry: JournalEntry) -> bool:
    """Tell whether a row could be what is left of an entry's."""
    return _bare(row.says.slide) == _bare(entry.slide) and all(
        comparable(str(getattr(entry, name))).startswith(comparable(row.cells.get(name, "")))
        for name in (*entry.STATED, "reader", "note")
    )


def _is_whole_id(text: str) -> bool:
    return bool(re.fullmatch("[et][0-9a-f]{12}", text))


def _bare(name: str) -> str:
    return comparable(name).lstrip("0")


def _seconds(entry: JournalEntry) -> float:
    try:
        return datetime.fromisoformat(entry.time).timestamp()
    except ValueError:  # a spreadsheet has rewritten it
        return 0
