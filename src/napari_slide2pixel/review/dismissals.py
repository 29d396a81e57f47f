"""Tiles and foci that a reader has dismissed as artefacts, and a slide's figures without them."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import Annotated, ClassVar, Self

import shapely
from pydantic import BeforeValidator

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.results.foci import Focus
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.review.journal import JournalEntry

_SAME_AREA = 0.05


class Dismissal(JournalEntry, frozen=True):
    """A reader's marking of one tile or focus as an artefact, or the withdrawal of that mark."""

    STATED: ClassVar = ("x", "y", "size", "dismissed")

    x: int
    y: int
    size: int
    dismissed: Annotated[bool | None, BeforeValidator(lambda cell: None if cell == "" else cell)]
    """False takes an earlier one back, and None is for a note alone."""
    confirmed: bool = False
    """Whether the reader saw the lesion there. `note` holds the reason, as for a dismissal."""
    model_score: float
    new_score: float
    focus_mm2: float | None = None
    """For a focus, its area. `x`, `y` and `size` are then those of its peak."""

    @property
    def place(self) -> Tile:
        return Tile(self.x, self.y, self.size)

    def focus_among(self, foci: Sequence[Focus]) -> Focus | None:
        """Return the focus that the reader saw. One that has grown or shrunk since is another.

        Its peak may have moved: on a small fragment all windows tie, and rounding picks one.
        """
        at_peak = next((focus for focus in foci if focus.peak == self.place), None)
        if self.focus_mm2 is None:
            return at_peak
        cell = shapely.box(self.x, self.y, self.x + self.size, self.y + self.size)
        found = at_peak or next((focus for focus in foci if focus.outline.intersects(cell)), None)
        is_same = found and math.isclose(found.mm2, self.focus_mm2, rel_tol=_SAME_AREA)
        return found if is_same else None

    def as_note(self) -> Self:
        return self.model_copy(update={"dismissed": None})

    def as_change(self) -> Self:
        return self.model_copy(update={"dismissed": bool(self.dismissed)})


def judged_on(scores: Scores, entries: Iterable[Dismissal]) -> dict[Tile, Dismissal]:
    """Return the last of one scan's entries on each tile, or on each focus under its peak."""
    if not scores.foci:
        return {entry.place: entry for entry in entries}
    judged = ((entry.focus_among(scores.foci.found), entry) for entry in entries)
    return {focus.peak: entry for focus, entry in judged if focus}


def dismissed_among(judged: Mapping[Tile, Dismissal]) -> set[Tile]:
    """Return the tiles, or the peaks of the foci, that their last entries leave dismissed."""
    return {place for place, entry in judged.items() if entry.dismissed}


def tiles_lowered(scores: Scores, peaks: Collection[Tile]) -> set[Tile]:
    """Return the tiles whose best window saw a dismissed focus. Their maps explain that focus."""
    if not scores.foci:
        return set()
    return set(compress(scores.grid, scores.without(peaks).logits < scores.logits - 1e-6))


def after_dismissals(
    results: ResultsFolder, record: SlideRecord, entries: Sequence[Dismissal]
) -> SlideRecord:
    """Return a slide's record with the figures that its scan's entries leave."""
    if not entries or record.logit is None:
        return record
    try:
        scores = results.scores(record.name)
    except Slide2PixelError as error:
        return record.model_copy(update={"message": str(error)})
    gone = dismissed_among(judged_on(scores, entries))
    if not gone or gone.issuperset(scores.grid):
        return record
    return record.model_copy(update=scores.without(gone).figures)
