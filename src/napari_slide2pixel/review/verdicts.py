"""A reader's work on a results folder: verdicts on slides, and what is dismissed as artefacts."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import write_table
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.results.calls import Controls
from napari_slide2pixel.results.folder import RANKING_FILE, ResultsFolder
from napari_slide2pixel.results.records import SlideRecord, ranked, ranking_table
from napari_slide2pixel.review.dismissals import (
    Dismissal,
    after_dismissals,
    dismissed_among,
    judged_on,
)
from napari_slide2pixel.review.log import Log
from napari_slide2pixel.review.opinions import Opinions, Verdict, opinions_of
from napari_slide2pixel.statistics.controls import beside_controls

VERDICTS_FILE, DISMISSALS_FILE = "verdicts.csv", "dismissals.csv"


@dataclass(frozen=True)
class ReviewedSlide:
    """A slide as a reader sees it: its score and rank after dismissals, its verdict and notes."""

    record: SlideRecord
    """With its score after any dismissals, and beside its controls."""
    rank: int | None
    model_score: float | None
    opinions: dict[str, Opinions]
    """For each finding, under its folded term. The chosen lesion comes first."""
    notes: dict[str, str]
    """Each reader's last, under their folded name."""

    @property
    def verdict(self) -> Verdict | None:
        """The verdict on the model's lesion that counts."""
        return next(iter(self.opinions.values())).counted

    @property
    def is_disputed(self) -> bool:
        return any(each.is_disputed for each in self.opinions.values())

    def opinions_on(self, finding: str = "") -> Opinions | None:
        return self.opinions.get(comparable(finding) or next(iter(self.opinions)))

    def label_for(self, lesion: str) -> int | None:
        """Return 1 or 0 by the verdict that counts. An unsure or outdated one gives None."""
        own = self.opinions_on(lesion)
        if not (own and own.counted) or own.is_outdated(own.counted):
            return None
        return {"lesion": 1, "no lesion": 0}.get(own.counted.verdict)

    def verdict_by(self, reader: str, finding: str = "") -> Verdict | None:
        """Return one reader's verdict on a finding, by default the model's lesion."""
        own = self.opinions_on(finding)
        return own.by_reader.get(comparable(reader)) if own else None

    @property
    def is_outdated(self) -> bool:
        """Whether the verdict was given on another scan than the one that was scored."""
        hashes = {self.verdict.content_hash if self.verdict else "", self.record.content_hash}
        return all(hashes) and len(hashes) > 1

    @property
    def verdict_text(self) -> str:
        marks = {"ON AN EARLIER SCAN": self.is_outdated, "disputed": self.is_disputed}
        parts = (str(self.verdict or ""), *(mark for mark, holds in marks.items() if holds))
        return ", ".join(filter(None, parts))

    @property
    def note(self) -> str:
        return "; ".join(filter(None, dict.fromkeys(self.notes.values())))


class Review:
    """The verdicts and dismissals in a results folder, and the ranking that follows from them.

    It is of the folder's one lesion. `for_lesion` gives another's, with the same journals.
    """

    def __init__(self, results: ResultsFolder) -> None:
        self.results = results
        self.verdicts = Log(results, VERDICTS_FILE, Verdict)
        self.dismissals = Log(results, DISMISSALS_FILE, Dismissal)
        self._ranking_fault = ""
        self._update_ranking()

    def for_lesion(self, lesion: str) -> "Review":
        if (results := self.results.for_lesion(lesion)) is self.results:
            return self
        other = copy.copy(self)
        other.results = results
        return other

    def by_lesion(self) -> list["Review"]:
        return [self.for_lesion(lesion) for lesion in self.results.run.lesions]

    @property
    def misread(self) -> str:
        """Why the verdicts may be miscounted, such as a damaged spreadsheet; else empty."""
        strays = {
            e.slide
            for e in self._standing_verdicts()
            if not self.results.names_for(e.slide, e.content_hash)
        }
        stray = f"{VERDICTS_FILE} names slides that are not here, such as {min(strays or [''])!r}."
        return self.verdicts.misread or self.dismissals.misread or (stray if strays else "")

    @property
    def fault(self) -> str:
        return self.misread or self.verdicts.behind or self.dismissals.behind or self._ranking_fault

    def refresh(self) -> None:
        self.verdicts.refresh()
        self.dismissals.refresh()
        self._update_ranking()

    def write_ranking(self) -> pd.DataFrame:
        """Write ranking.csv without the dismissed foci. Dismissed tiles do not change it."""
        return self._write_ranking_of(self.results)

    def slides(self, reader: str | None = None) -> list[ReviewedSlide]:
        """Return the slides with the verdicts of one reader or of all; unscored first."""
        verdicts = defaultdict[str, list[tuple[str, Verdict]]](list)
        notes = defaultdict[str, dict[str, str]](dict)
        own = self.results.records.copy()
        dismissals = self._by_scan(self.dismissals.entries, self.results.lesion)
        lesions = list(dict.fromkeys([self.results.lesion, *self.results.run.lesions]))
        signed = {entry.id: entry for entry in self.verdicts.entries}
        arrivals = defaultdict[str, list[str]](list)
        for entry in filter(lambda each: each.verdict and each.reader, signed.values()):
            for name in self.results.names_for(entry.slide, entry.content_hash):
                arrivals[name].append(entry.reader)
        for entry in self._standing_verdicts():
            if reader is not None and comparable(entry.reader) != comparable(reader):
                continue
            owner = entry
            while not owner.reader and owner.replaces in signed:  # a row changed by anyone
                owner = signed[owner.replaces]
            for name in own.keys() & self.results.names_for(entry.slide, entry.content_hash):
                changed = signed.get(entry.replaces)
                if changed and notes[name].get(comparable(changed.reader)) == changed.note:
                    del notes[name][comparable(changed.reader)]
                notes[name][comparable(entry.reader)] = entry.note
                if entry.verdict not in ("", "withdrawn"):
                    verdicts[name].append((owner.reader, entry))
        records = ranked(
            beside_controls(
                after_dismissals(self.results, record, dismissals[record.content_hash])
                for record in own.values()
            )
        )
        slides = []
        for place, record in enumerate(records, 1):
            name, rank = record.name, None if record.logit is None else place
            opinions = opinions_of(
                verdicts[name],
                arrivals[name],
                lesions,
                self.results.run.lesions_ever,
                record.content_hash,
            )
            slides.append(ReviewedSlide(record, rank, own[name].score, opinions, notes[name]))
        return sorted(slides, key=lambda slide: slide.rank or 0)

    def controls_of(self, name: str) -> Controls | None:
        return next(each.record.controls for each in self.slides() if each.record.name == name)

    def dismissed(self, record: SlideRecord) -> set[Tile]:
        """Return a slide's dismissed tiles, or for a cell model its dismissed foci's peaks."""
        return dismissed_among(self.judgements(record))

    def entries_on(self, record: SlideRecord) -> list[Dismissal]:
        """Return all that was said of a slide's foci or tiles, oldest first."""
        own = (each for each in self.dismissals.entries if each.content_hash == record.content_hash)
        return self._by_scan(own, self.results.lesion)[record.content_hash]

    def judgements(self, record: SlideRecord) -> dict[Tile, Dismissal]:
        """Return the last entry on each of a slide's tiles, or on each focus under its peak."""
        if (entries := self.entries_on(record)) and record.logit is not None:
            with suppress(Slide2PixelError):  # whoever reads the scores is told of their damage
                return judged_on(self.results.scores(record.name), entries)
        return {}

    def dismiss(
        self,
        name: str,
        tile: Tile,
        reader: str,
        *,
        dismissed: bool = True,
        confirmed: bool = False,
        reason: str = "",
    ) -> None:
        """Dismiss, restore or confirm a tile, or for a cell model the focus whose peak is given."""
        record, scores = self.results.records[name], self.results.scores(name)
        before = dismissed_among(judged_on(scores, self.entries_on(record)))
        gone = before | {tile} if dismissed else before - {tile}
        areas = {focus.peak: focus.mm2 for focus in scores.foci.found} if scores.foci else {}
        if scores.foci and tile not in areas:
            raise Slide2PixelError("With this model a focus is dismissed, and not a tile.")
        if gone.issuperset(scores.grid):
            raise Slide2PixelError("A slide's last tile cannot be dismissed. Mark it as unsure.")
        entry = Dismissal(
            slide=name,
            lesion=self.results.lesion,
            reader=reader,
            **tile._asdict(),
            dismissed=dismissed,
            confirmed=confirmed,
            note=reason,
            model_score=scores.slide_score,
            new_score=scores.without(gone).slide_score,
            focus_mm2=areas.get(tile),
            content_hash=record.content_hash or "",
        )
        self.dismissals.add(entry)
        if not self._update_ranking():
            self._ranking_fault = (
                f"{RANKING_FILE} is open in another program. Your entry is saved, and will show "
                "in it with the next one."
            )

    def _standing_verdicts(self) -> list[Verdict]:
        """Return the entries but for those whose verdict was changed in the spreadsheet."""
        entries = self.verdicts.entries
        changed = {entry.replaces for entry in entries if entry.verdict}
        # Of several changes to one row, only the last stands.
        last = {entry.replaces or entry.id: entry.id for entry in entries if entry.verdict}
        return [
            entry
            for entry in entries
            if entry.id not in changed
            and not (entry.verdict and entry.replaces and last[entry.replaces] != entry.id)
        ]

    def _by_scan(
        self, entries: Iterable[Dismissal], lesion: str
    ) -> defaultdict[str | None, list[Dismissal]]:
        """Return a lesion's entries by content hash. On a new scan, a place may be a lesion."""
        by_scan = defaultdict[str | None, list[Dismissal]](list)
        own, first = comparable(lesion), self.results.run.lesions_ever[0]
        for entry in entries:
            is_own = comparable(entry.lesion or first) == own
            if is_own and entry.content_hash and entry.dismissed is not None:
                by_scan[entry.content_hash].append(entry)
        return by_scan

    def _update_ranking(self) -> bool:
        """Write ranking.csv again if it is older than a dismissal. Tell whether it is current."""
        records = self.results.records.copy().values()
        has_foci = any(each.foci for record in records for each in (record, *record.other_lesions))
        if has_foci and self.dismissals.is_newer_than(self.results.path / RANKING_FILE):
            try:
                # Another process may have added slides since this one opened the folder.
                self._write_ranking_of(ResultsFolder(self.results.path))
            except Slide2PixelError:
                return False
        self._ranking_fault = ""
        return True

    def _write_ranking_of(self, results: ResultsFolder) -> pd.DataFrame:
        parts = [self._ranking(results.for_lesion(lesion)) for lesion in results.run.lesions]
        write_table(results.path / RANKING_FILE, table := pd.concat(parts, ignore_index=True))
        return table

    def _ranking(self, results: ResultsFolder) -> pd.DataFrame:
        dismissals = self._by_scan(self.dismissals.entries, results.lesion)
        records = results.records.copy()
        reviewed = beside_controls(
            after_dismissals(results, each, dismissals[each.content_hash] if each.foci else ())
            for each in records.values()
        )
        return ranking_table(records, reviewed, results.lesion)
