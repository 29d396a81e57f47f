"""Blind reading: who reads, what they may see, and on which slides they are still blind.

Every rule on what a blind reader is shown is here. The widgets only ask.
"""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from psygnal import Signal

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.review.sightings import Sightings, seen_by_the_journal, slide_keys
from napari_slide2pixel.review.verdicts import Review, ReviewedSlide


class Reading:
    """The reader, their choice to read blind, and all that this window has shown.

    What a window has shown counts against every name that is typed in it afterwards.

    Args:
        folder: Where to record the slides that are shown outside any study.
        reader: The reader's name, or an empty string.
        blind: Whether scores and doses are hidden until a verdict is given.
    """

    about_to_change = Signal()
    """Sent while the reader of before still holds, so that their work can be saved."""
    changed = Signal()
    """The reader's name has changed, or whether they read blind."""
    score_shown = Signal()
    """A slide's scores have been shown outside the study's table, for the first time."""

    def __init__(self, folder: Path, reader: str = "", *, blind: bool = False) -> None:
        self.reader, self.blind = reader, blind
        self.scored: set[str] = set()
        """The hashes of the slides that the Score tab has shown."""
        self.shown: dict[Path, set[str]] = {}
        """The keys of the slides that the Study tab has shown, by results folder."""
        self._own = Sightings(folder)

    def change(self, reader: str, *, blind: bool) -> None:
        """Take the reader's name, and whether they read blind."""
        if (reader, blind) != (self.reader, self.blind):
            self.about_to_change.emit()
            self.reader, self.blind = reader, blind
            self._try_to_save_scored()
            self.changed.emit()

    def note_score_shown(self, content_hash: str) -> None:
        """Record that the reader sees a slide's scores."""
        if content_hash not in self.scored:
            self.scored.add(content_hash)
            self._try_to_save_scored()
            self.score_shown.emit()

    def hides_others_outlines(self, *, in_study: bool) -> bool:
        """Tell whether other readers' outlines must stay off a slide."""
        return self.blind and in_study

    def save_scored(self) -> set[str]:
        """Keep the Score tab's slides for studies opened another day. Return all so kept."""
        self._own.add(self.reader, self.scored)
        return self._own.seen_by(self.reader)

    def _try_to_save_scored(self) -> None:
        with suppress(Slide2PixelError):  # `Blinding.fault` says so, where it matters
            self.save_scored()


class Blinding:
    """What the reader may see of one study, and the record of what they have seen."""

    def __init__(self, reading: Reading, review: Review) -> None:
        self._reading, self._review = reading, review
        self._sightings = Sightings(review.results.path)
        self._shown = reading.shown.setdefault(review.results.path, set())
        self._seen: set[str] = set()
        self._ungraded: set[str] = set()
        self.fault = ""
        """Why the record cannot be kept. No verdict is blind meanwhile."""

    @property
    def hides_study(self) -> bool:
        """Whether all that tells of the whole study is withheld: ranks, doses, report, exports."""
        return self._reading.blind

    def slides(self) -> list[ReviewedSlide]:
        """Return the slides for the table, after recording those that it will show."""
        # Another reader's verdict must not open a blind reader's eyes.
        slides = self._review.slides(self._reading.reader if self._reading.blind else None)
        for slide in slides:
            if not self.hides(slide):
                self._shown |= slide_keys(slide.record)
        self.save()
        return slides

    def hides(self, slide: ReviewedSlide) -> bool:
        """Tell whether a slide's score, dose, maps and annotations are withheld.

        Each of the model's lesions needs a verdict first, as the dose would tell of them all.
        """
        is_unread = any(own.is_sought and not own.counted for own in slide.opinions.values())
        return self._reading.blind and (is_unread or self.awaits_grade(slide.record))

    def has_seen_hidden(self, slide: ReviewedSlide) -> bool:
        """Tell whether a slide that is hidden now was shown to this reader before."""
        return self.hides(slide) and not self.is_blind_on(slide.record)

    def awaits_grade(self, record: SlideRecord) -> bool:
        """Tell whether a slide has the verdict `lesion`, and stays hidden until it is graded."""
        return self._reading.blind and bool(self._ungraded & slide_keys(record))

    def move_to(self, record: SlideRecord) -> bool:
        """Stop waiting for another slide's grade. Tell whether that reveals it."""
        if reveals := bool(self._ungraded) and not self.awaits_grade(record):
            self.stop_waiting()
        return reveals

    def stop_waiting(self) -> None:
        """Give up on the grade, so that the slide's score shows."""
        self._ungraded = set()

    def is_blind_on(self, record: SlideRecord) -> bool:
        """Tell whether the reader has never been shown this slide's score or dose."""
        return self._reading.blind and not self.fault and not self._seen & slide_keys(record)

    def add(self, verdict: Verdict, slide: ReviewedSlide) -> None:
        """Save a verdict. A lesion with no grade keeps a hidden slide hidden."""
        self.save()
        blind = self.is_blind_on(slide.record)
        own = self._review.results.lesion
        verdict = verdict.model_copy(update={"blind": blind, "lesion": verdict.lesion or own})
        self._review.verdicts.add(verdict)
        if verdict.verdict and (of := slide.opinions_on(verdict.lesion)) and of.is_sought:
            waits = self.hides(slide) and verdict.verdict == "lesion" and not verdict.grade
            self._ungraded = slide_keys(slide.record) if waits else set()

    def save(self) -> None:
        """Record in the results all that the reader is known to have seen of their slides."""
        reading, reader = self._reading, self._reading.reader
        hashes = {record.content_hash for record in self._review.results.records.copy().values()}
        try:
            elsewhere = reading.save_scored().union(*reading.shown.values())
            proven = seen_by_the_journal(self._review, reader, self._sightings.seen_by(reader))
            self._sightings.add(reader, self._shown | proven | (elsewhere & hashes))
            self._seen, self.fault = self._sightings.seen_by(reader), ""
        except Slide2PixelError as error:
            self.fault = f"What you are shown cannot be recorded, so no verdict is blind. {error}"


def blind_order(slides: Iterable[ReviewedSlide]) -> list[ReviewedSlide]:
    """Return slides in a fixed order that says nothing of them.

    Animals are numbered by dose, so even the order of their names would tell.
    """
    return sorted(slides, key=lambda slide: zlib.crc32(slide.record.name.encode()))
