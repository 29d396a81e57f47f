"""Readers' verdicts on one slide: who says what of each finding, and whose word counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator

from napari_slide2pixel.files.text import comparable, words
from napari_slide2pixel.review.journal import JournalEntry

GRADES = ("minimal", "mild", "moderate", "marked", "severe")

Judgement = Literal["lesion", "no lesion", "unsure", "withdrawn", ""]
"""Empty for a note alone. A verdict is withdrawn by clearing its cell in the spreadsheet."""


class Verdict(JournalEntry, frozen=True):
    """A reader's judgement of one finding on a slide. `lesion` names the finding."""

    STATED: ClassVar = ("verdict", "grade")

    verdict: Annotated[Judgement, BeforeValidator(words)] = ""
    grade: Annotated[str, BeforeValidator(comparable)] = ""
    blind: bool = False
    agreed: bool = False
    """Whether the readers settled on it. It then counts in the place of the first reader's."""

    def __str__(self) -> str:
        return f"{self.verdict}, {self.grade}" if self.grade else self.verdict

    def as_note(self) -> Self:
        return self.model_copy(update={"verdict": "", "grade": ""})

    def as_change(self) -> Self:
        return self.model_copy(update={"verdict": self.verdict or "withdrawn"})

    def as_typed(self) -> Self:
        return self.model_copy(update={"typed": True, "blind": False})


@dataclass
class Opinions:
    """Each reader's last verdict on one finding, and any that was marked as agreed."""

    finding: str
    by_reader: dict[str, Verdict] = field(default_factory=dict)
    """Under the folded names, in the order in which the readers came to the slide."""
    agreed: Verdict | None = None
    settled: set[str] = field(default_factory=set)
    """The ids of the verdicts that stood when it was agreed."""
    content_hash: str | None = None
    is_sought: bool = False
    """Whether the model looks for it."""

    @property
    def counted(self) -> Verdict | None:
        """The agreed verdict, or else the first reader's. One on the present scan goes first."""
        verdicts = filter(None, (self.agreed, *self.by_reader.values()))
        return min(verdicts, key=self.is_outdated, default=None)

    @property
    def is_disputed(self) -> bool:
        """Whether a reader says other than what counts, and no agreement has settled that."""
        open_ones = (each for each in self.by_reader.values() if each.id not in self.settled)
        return any(
            str(each) != str(self.counted) and not self.is_outdated(each) for each in open_ones
        )

    def is_outdated(self, verdict: Verdict) -> bool:
        return bool(self.content_hash) and verdict.content_hash not in ("", self.content_hash)

    def __str__(self) -> str:
        parts = [f"{each} ({each.reader or 'typed'})" for each in self.by_reader.values()]
        agreed = f". Agreed: {self.agreed}" if self.agreed else ""
        return "; ".join(parts) + agreed


def opinions_of(
    entries: Sequence[tuple[str, Verdict]],
    arrivals: Sequence[str],
    lesions: Sequence[str],
    lesions_ever: Sequence[str],
    content_hash: str | None,
) -> dict[str, Opinions]:
    """Sort one slide's entries, each under its reader's name, by finding. `lesions` come first.

    Those are the model's, and each needs its own verdict. Other findings are recorded only where
    they are seen, so whoever has read the slide and names none has not seen it. `arrivals` are the
    readers in the order in which they came, which a later correction does not change.
    `lesions_ever` are those of all of the study's models, which were read in the same way.
    """
    found = {
        comparable(lesion): Opinions(lesion, content_hash=content_hash, is_sought=True)
        for lesion in lesions
    }
    for lesion in lesions_ever:
        found.setdefault(comparable(lesion), Opinions(lesion, content_hash=content_hash))
    read_for = len(found)
    firsts: dict[str, Verdict] = {}
    for reader, entry in entries:
        finding = entry.lesion or lesions_ever[0]
        own = found.setdefault(comparable(finding), Opinions(finding, content_hash=content_hash))
        # A typed row with no name corrects what counts.
        key = comparable(reader) or next(iter(own.by_reader), "")
        before = own.by_reader.get(key)
        if not (before and own.is_outdated(entry) and not own.is_outdated(before)):
            own.by_reader[key] = entry
            firsts.setdefault(key, entry)
        if entry.agreed:
            own.agreed, own.settled = (
                entry,
                {each.id for each in (*firsts.values(), *own.by_reader.values())},
            )
    for own in list(found.values())[read_for:]:
        unseen = {key: _not_seen(first, own.finding) for key, first in firsts.items()}
        own.by_reader = unseen | own.by_reader
    for own in found.values():
        order = (key for key in map(comparable, arrivals) if key in own.by_reader)
        own.by_reader = {key: own.by_reader[key] for key in order} | own.by_reader
    return found


def _not_seen(reading: Verdict, finding: str) -> Verdict:
    update = {"lesion": finding, "verdict": "no lesion", "grade": "", "note": "", "agreed": False}
    return reading.model_copy(update=update)


def counted_on(opinions: dict[str, Opinions], finding: str) -> Verdict | None:
    """Return what counts of any finding of the study. On a slide that was read it may be unseen."""
    if own := opinions.get(comparable(finding)):
        return own.counted
    readings: Iterable[Verdict] = filter(None, (each.counted for each in opinions.values()))
    return next((_not_seen(each, finding) for each in readings), None)
