"""A slide's scores, and what is added to them while they are read."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Final

from psygnal import Signal

from napari_slide2pixel.explaining.explanation import Explanation
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.slides.slide import Slide


class Result:
    """One model's scores of one slide, with its explained and its dismissed tiles.

    Attributes:
        slide: The slide exactly as it was scored.
        model_folder: Where the model was when it scored.
        card: That model's card.
        scores: The tile scores, which never change.
        store: Where new explanations are saved, for a slide of a study.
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
    ) -> None:
        self.slide: Final = slide
        self.model_folder: Final = model_folder
        self.card: Final = card
        self.scores: Final = scores
        self.store: Final = store
        self._explanations = {each.tile: each for each in explanations}
        self._dismissed = frozenset(dismissed)

    @property
    def explanations(self) -> Mapping[Tile, Explanation]:
        return MappingProxyType(self._explanations)

    @property
    def dismissed(self) -> Set[Tile]:
        return self._dismissed

    def add_explanations(self, explanations: Iterable[Explanation]) -> None:
        """Take explanations, each in the place of any earlier one of its tile."""
        if new := {each.tile: each for each in explanations}:
            self._explanations = self._explanations | new
            self.explanations_changed.emit()

    def set_dismissed(self, tile: Tile, dismissed: bool) -> None:
        """Dismiss a tile as an artefact, or restore it."""
        if dismissed != (tile in self._dismissed):
            self._dismissed ^= {tile}
            self.dismissals_changed.emit()

    def explained(self, kind: str) -> dict[Tile, Explanation]:
        """Return the explanations that have this kind of map."""
        return {tile: each for tile, each in self._explanations.items() if kind in each.maps}

    def top(self, count: int) -> list[Tile]:
        """Return the highest tiles that are not dismissed."""
        best = self.scores.top(count + len(self._dismissed))
        return [tile for tile in best if tile not in self._dismissed][:count]

    @cached_property
    def score_of(self) -> dict[Tile, float]:
        return dict(zip(self.scores.grid, self.scores.tiles["score"], strict=True))

    @property
    def tile_size(self) -> int:
        """The side of a tile in level-0 pixels."""
        return self.scores.grid[0].size

    def tile_at(self, x: float, y: float) -> Tile | None:
        """Return the scored tile under a level-0 point."""
        size = self.tile_size
        tile = Tile(int(x // size) * size, int(y // size) * size, size)
        return tile if tile in self.score_of else None
