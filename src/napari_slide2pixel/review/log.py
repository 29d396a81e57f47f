"""What readers enter: a journal, which is the record, and its copy for spreadsheets."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Generic

from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.storage import locked
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.journal import Journal, Kind
from napari_slide2pixel.review.sheet import Sheet


class Log(Generic[Kind]):
    """Readers' entries of one kind: a journal, with its copy as a CSV file.

    Editing the CSV file can add entries, but can neither block nor lose one.
    """

    def __init__(self, results: ResultsFolder, file_name: str, kind: type[Kind]) -> None:
        self.path, self._results = results.path / file_name, results
        self.entries: list[Kind] = []
        """Oldest first."""
        self.misread = ""
        """Why the sheet, or a file of the journal, could not be used."""
        self._journal = Journal(results.path / "journal" / self.path.stem, kind)
        self._sheet, self._is_held = Sheet(self.path, kind, results), False
        self.refresh()

    @property
    def behind(self) -> str:
        """Why the sheet lacks some entries; empty if it has all."""
        if self._is_held:
            return (
                f"{self.path.name} is open in another program. Your entries are saved, and will "
                "appear in it with the next one."
            )
        if self._sheet.absent and not self.misread:
            return (
                f"{self.path.name} lacks {self._sheet.absent} of the journal's entries. They still "
                "count, and will come back with the next one."
            )
        return ""

    def is_newer_than(self, file: Path) -> bool:
        """Tell whether an entry may have been saved since a file was written."""
        written = file.stat().st_mtime_ns if file.exists() else 0
        return any(own.stat().st_mtime_ns >= written for own in self._journal.files())

    def refresh(self) -> None:
        """Read what other readers have added, and put what was typed on record."""
        if self._read() or (self.entries and not self.path.exists()):
            # In a folder that is read-only, what was typed counts without being on record.
            with suppress(RunError), self._locked():
                self._read()
                self._save()

    def add(self, entry: Kind) -> None:
        if not entry.content_hash and (record := self._results.records.get(entry.slide)):
            entry = entry.model_copy(update={"content_hash": record.content_hash or ""})
        entry = entry.model_copy(update={"lesion": entry.lesion or self._results.lesion})
        with self._locked():
            self._read()
            self._journal.append(entry)
            self._save()

    def _locked(self) -> AbstractContextManager[None]:
        lock: Path = self._journal.folder / ".lock"
        return locked(lock, f"{self.path} is being saved. Try again.", wait=10)

    def _read(self) -> bool:
        """Read the sheet, and tell whether it held anything new."""
        self._journal.forget_unsaved()
        self._journal.refresh()
        has_new, self._is_sheet_sound, self.misread = False, True, ""
        try:
            has_new = self._sheet.read_into(self._journal)
        except Slide2PixelError as error:
            self._is_sheet_sound = False
            self.misread = (
                f"{error} The journal counts, and nothing typed in the file does. Correct the "
                "file, or delete it to have it written again."
            )
        if not self.misread and (lost := self._journal.lost):
            self.misread = f"{lost[0]} is damaged. Give its entry again, and delete that file."
        self.entries = self._journal.entries
        return has_new

    def _save(self) -> None:
        self._journal.save()
        self.entries = self._journal.entries
        if self._is_sheet_sound:
            try:
                self._sheet.write(self.entries)
                self._is_held = False
            except Slide2PixelError:
                self._is_held = True
