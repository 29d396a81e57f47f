"""Matching a run's slides, by their content, with the records that a results folder holds."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.manifests.manifest import SlideEntry
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.names import unique_names
from napari_slide2pixel.results.places import annotations_beside, parts_of
from napari_slide2pixel.results.records import ROW_FIELDS, WAITING, SlideRecord
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.review.verdicts import Review
from napari_slide2pixel.slides.formats import slide_name
from napari_slide2pixel.slides.pixel_size import parse_mpp
from napari_slide2pixel.slides.slide import open_slide


class Listing:
    """Pairs each slide of a run with its record in the results folder, and stores its outcome.

    A slide that was moved or renamed is known by its content, and stays listed once.
    """

    def __init__(self, entries: Sequence[SlideEntry], results: ResultsFolder) -> None:
        self._results, self._earlier = results, results.records.copy()
        self._earlier_by_content = {
            record.content_hash: record
            for record in self._earlier.values()
            if record.content_hash and not record.copy_of
        }
        moved = _moved(entries, list(self._earlier.values()))
        names = _names(entries, moved, results)
        self._names = {names[entry.path] for entry in entries}
        self.items = [self._list(e, names[e.path], moved.get(e.path)) for e in entries]
        """Each slide, with the record that it starts from."""
        self._mark_unlisted(entries, moved)
        self._forget_vanished()

    @property
    def others(self) -> list[SlideRecord]:
        """The slides of earlier runs that this one does not name."""
        return [each for each in self._results.records.values() if each.name not in self._names]

    def store(
        self,
        entry: SlideEntry,
        record: SlideRecord,
        scores: Sequence[Scores],
        thumbnail: bytes | None,
    ) -> None:
        """Save what became of a slide, and drop any listing of its scan under an old name."""
        before = self._results.records[record.name]
        same_scan = self._earlier_by_content.get(record.content_hash or "")
        if same_scan and not entry.where and before.content_hash != record.content_hash:
            # Files have changed names with each other. The dose goes with the scan.
            row = same_scan.model_dump(include=ROW_FIELDS - {"path"} | {"unlisted"})
            record = record.model_copy(update=row)
        if scores or record.model_dump() != before.model_dump():
            self._results.save(record, scores, thumbnail)
        for name in self._results.names_of(record.content_hash):
            is_old = name not in self._names and not _exists(self._results.records[name])
            if is_old and record.logit is not None:
                self._results.merge(name, into=record.name)

    def _list(
        self, entry: SlideEntry, name: str, moved: SlideRecord | None
    ) -> tuple[SlideEntry, SlideRecord]:
        saved = moved or self._earlier.get(name)
        record = saved or SlideRecord(name=name, path="")
        try:
            for lesion in self._results.run.lesions if record.logit is not None else ():
                self._results.scores(record.name, lesion)
        except Slide2PixelError:
            record = record.unscored(WAITING)
        if record.logit is None:
            record = record.unscored(WAITING)
        if saved and not entry.where:
            entry = _with_saved_row(entry, saved)
        row: dict[str, object] = {
            "name": name,
            "path": str(entry.path),
            "annotations": str(entry.annotations) if entry.annotations else None,
            "cropped": entry.cropped,
            "columns": entry.columns,
        }
        if entry.manifest:
            row |= {"manifest": str(entry.manifest), "unlisted": False}
        record = record.model_copy(update=row)
        if moved:
            self._results.rename(moved.name, record)
        elif record != saved:
            self._results.save(record)
        return entry, self._results.records[name]

    def _mark_unlisted(self, entries: Sequence[SlideEntry], moved: dict[Path, SlideRecord]) -> None:
        """Mark the slides that a study's manifest has dropped.

        Under another file name, a manifest takes the place of an earlier one only if it lists most
        of its slides. Otherwise it is one more batch of the study.
        """
        manifests = {(str(e.manifest), comparable(e.study)) for e in entries if e.manifest}
        batches = defaultdict(list)
        for record in self._earlier.values():
            if (record.manifest or record.columns) and not record.unlisted:
                batches[record.manifest, comparable(record.cell("study"))].append(record.name)
        listed = {moved.get(e.path, record).name for e, record in self.items if e.manifest}
        for batch, names in batches.items():
            dropped = [name for name in names if name not in listed]
            if batch in manifests or 2 * len(dropped) <= len(names):
                for name in (self._results.records.keys() & dropped) - self._names:
                    self._results.save(self._earlier[name].model_copy(update={"unlisted": True}))

    def _forget_vanished(self) -> None:
        """Remove the listings that hold nothing: no score, no verdict, and no file any more."""
        empty = [
            record.name
            for record in self.others
            if record.path
            and record.logit is None
            and not record.content_hash
            and not _exists(record)
            and (record.unlisted or (not record.manifest and Path(record.path).parent.is_dir()))
        ]
        read = {entry.slide for entry in Review(self._results).verdicts.entries} if empty else ()
        for name in empty:
            if name not in read:
                self._results.remove(name)


def _moved(
    entries: Sequence[SlideEntry], records: Sequence[SlideRecord]
) -> dict[Path, SlideRecord]:
    """Return the records of the slides that have a new path."""
    paths, recorded = {str(entry.path) for entry in entries}, {record.path for record in records}
    by_size: dict[tuple[int, int] | None, dict[str, SlideRecord]] = defaultdict(dict)
    never_opened = defaultdict(list)
    for record in records:
        if record.path and record.path not in paths:
            if record.content_hash:
                by_size[record.size].setdefault(record.content_hash, record)
            elif not _exists(record):
                never_opened[parts_of(record.path)[-1]].append(record)
    moved = {}
    for path in (entry.path for entry in entries if str(entry.path) not in recorded):
        with suppress(Slide2PixelError):
            if by_size:
                slide = open_slide(path)
                # Hashing reads the whole file, so the size in pixels is compared first.
                for alike in (by_size.get((slide.width, slide.height)), by_size.get(None)):
                    if alike and slide.content_hash in alike:
                        moved[path] = alike.pop(slide.content_hash)
        if path not in moved and len(never_opened[path.name]) == 1:
            moved[path] = never_opened[path.name].pop()
    return moved


def _names(
    entries: Sequence[SlideEntry], moved: dict[Path, SlideRecord], results: ResultsFolder
) -> dict[Path, str]:
    """Name the slides. One keeps its name when it moves, but not when its file is renamed."""
    # A damaged record has no path, and leaves its name free.
    taken = {Path(record.path): record.name for record in results.records.values() if record.path}
    for path, record in moved.items():
        if comparable(slide_name(path)) == comparable(slide_name(Path(parts_of(record.path)[-1]))):
            taken[path] = taken.pop(Path(record.path))
    return unique_names((entry.path for entry in entries), taken)


def _with_saved_row(entry: SlideEntry, saved: SlideRecord) -> SlideEntry:
    """Return a slide that is named by itself with what a manifest once said of it."""
    return replace(
        entry,
        mpp=parse_mpp(comparable(saved.cell("mpp")), f"the record of {saved.name}"),
        annotations=annotations_beside(entry.path, saved),
        cropped=saved.cropped,
        columns=saved.columns,
    )


def _exists(record: SlideRecord) -> bool:
    return os.path.exists(record.path)  # noqa: PTH110, of any system
