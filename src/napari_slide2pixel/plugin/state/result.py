"""A slide's scores, and what is added to them while they are read."""

from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from types import MappingProxyType
from typing import Final

import shapely
from psygnal import Signal

from napari_slide2pixel.explaining.explanation import Explanation
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.results.calls import Call, Controls, is_suspected
from napari_slide2pixel.results.foci import Focus
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.review.dismissals import tiles_lowered
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import TissueMask


class Result:
    """One model's scores of one slide, with its explained tiles and what has been dismissed.

    Attributes:
        slide: The slide exactly as it was scored.
        model_folder: Where the model was when it scored.
        card: That model's card.
        scores: The model's own scores, which never change.
        standing: The scores without what has been dismissed.
        store: Where new explanations are saved. Only a study's saved scores have one.
        tissue: The tissue mask that it was scored with, if the user had previewed that.
        controls: The range of its controls, if it is a study's slide and has enough of them.
        patches: The tissue that is under pen, out of focus or folded.
        by_lesion: The result for each of the model's lesions, with this one. See `together`.
    """

    explanations_changed = Signal()
    dismissals_changed = Signal()

    def __init__(
        self,
        slide: Slide,
        model_folder: Path,
        card: ModelCard,
        scores: Scores,
        *,
        explanations: Iterable[Explanation] = (),
        dismissed: Iterable[Tile] = (),
        store: Path | None = None,
        tissue: TissueMask | None = None,
        controls: Controls | None = None,
    ) -> None:
        self.slide: Final = slide
        self.model_folder: Final = model_folder
        self.card: Final = card
        self.scores: Final = scores
        self.store: Final = store
        self.tissue: Final = tissue
        self.controls: Final = controls
        self.patches: Final = scores.coverage.patches  # traced here, off the GUI thread
        self.by_lesion: Mapping[str, Result] = {card.lesion: self}
        self._explanations = {each.tile: each for each in explanations}
        self._asked_about: set[Tile] = set()
        self._take_dismissed(frozenset(dismissed))

    @property
    def others(self) -> list["Result"]:
        """The results for the model's other lesions."""
        return [each for each in self.by_lesion.values() if each is not self]

    def for_lesion(self, lesion: str) -> "Result":
        """Return the result for a lesion, or for the model's first if it does not look for that."""
        return self.by_lesion.get(lesion) or next(iter(self.by_lesion.values()))

    @property
    def has_cells(self) -> bool:
        """Whether the model is a cell model, which outlines foci."""
        return self.scores.foci is not None

    @property
    def call(self) -> tuple[Call, tuple[str, ...]]:
        """The call after dismissals, as the study's table has it, and the reasons for `check`."""
        scores = self.standing
        call, doubts = scores.call, scores.doubts
        if self.controls:
            call, doubts = self.controls.revise(call, doubts, scores.slide_logit)
        return call, doubts if call == "check" else ()

    @property
    def foci(self) -> Sequence[Focus]:
        """All foci, the highest first, with the dismissed ones."""
        return self.scores.foci.found if self.scores.foci else ()

    @property
    def standing_foci(self) -> Sequence[Focus]:
        return self.standing.foci.found if self.standing.foci else ()

    @property
    def explanations(self) -> Mapping[Tile, Explanation]:
        return MappingProxyType(self._explanations)

    @property
    def dismissed(self) -> Set[Tile]:
        """The dismissed tiles; for a cell model, the peaks of the dismissed foci."""
        return self._dismissed

    def add_explanations(self, explanations: Iterable[Explanation]) -> None:
        """Take explanations, each in the place of any earlier one of its tile."""
        if new := {each.tile: each for each in explanations}:
            self._explanations = self._explanations | new
            self.explanations_changed.emit()

    def set_dismissed(self, tile: Tile, dismissed: bool) -> None:
        """Dismiss a tile or the focus of a peak as an artefact, or restore it."""
        if dismissed != (tile in self._dismissed):
            self._take_dismissed(self._dismissed ^ {tile})
            self.dismissals_changed.emit()

    def ask_about(self, tile: Tile) -> None:
        """Note that the user wants this very tile's map, whatever its score."""
        if tile not in self._asked_about:
            self._asked_about.add(tile)
            if tile in self._explanations:
                self.explanations_changed.emit()

    def was_asked_about(self, tile: Tile) -> bool:
        return tile in self._asked_about

    def current_score(self, tile: Tile) -> float:
        """Return a tile's score after dismissals. Explaining a screened tile makes it exact."""
        explanation = self._explanations.get(tile)
        if explanation and tile not in self._lowered:
            return explanation.score
        return self.score_of[tile]

    def suspects(self, tile: Tile) -> bool:
        return tile not in self._dismissed and is_suspected(self.current_score(tile))

    def explained(self, kind: str) -> dict[Tile, Explanation]:
        """Return the explanations that have this kind of map."""
        return {tile: each for tile, each in self._explanations.items() if kind in each.maps}

    def top(self, count: int) -> list[Tile]:
        """Return the highest tiles that are not dismissed."""
        return self.standing.top(count)

    @property
    def tile_size(self) -> int:
        """The side of a tile in level-0 pixels."""
        return self.scores.grid[0].size

    def tile_at(self, x: float, y: float) -> Tile | None:
        """Return the scored tile under a level-0 point."""
        size = self.tile_size
        tile = Tile(int(x // size) * size, int(y // size) * size, size)
        return tile if tile in self.score_of else None

    def focus_at(self, x: float, y: float) -> Focus | None:
        """Return the focus nearest to a level-0 point, of those on or beside the point's tile."""
        tile, point = self.tile_at(x, y), shapely.Point(x, y)
        near = (focus for focus in self.foci if tile in focus.tile_logits)
        return min(near, key=lambda focus: focus.outline.distance(point), default=None)

    def _take_dismissed(self, dismissed: frozenset[Tile]) -> None:
        self._dismissed = dismissed
        self.standing = self.scores.without(dismissed) if dismissed else self.scores
        self._lowered = tiles_lowered(self.scores, dismissed) if dismissed else set()
        shown = self.standing if self.has_cells else self.scores
        self.score_of: dict[Tile, float] = dict(zip(shown.grid, shown.tiles["score"], strict=True))


def together(results: Sequence[Result]) -> Result:
    """Link the results that one model gave a slide for its lesions, and return the first."""
    for result in results:
        result.by_lesion = {each.card.lesion: each for each in results}
    return results[0]
