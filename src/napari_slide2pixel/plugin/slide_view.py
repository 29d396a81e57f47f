"""One open slide: its results, and the layers that lie on it."""

import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from napari.components import LayerList
from napari.layers import Layer
from qtpy.QtCore import QTimer

from napari_slide2pixel.explaining.explanation import DEFAULT_KIND, DEFAULT_THRESHOLD, Explanation
from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.plugin import overlays
from napari_slide2pixel.plugin.placement import grid_transform
from napari_slide2pixel.plugin.slide_layer import SLIDE_KEY, LayerData, physical_size
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import TissueMask
from napari_slide2pixel.tissue.plan import Coverage

SCORES, ATTRIBUTION, MASK = "tile scores", "attribution", "mask"
CAPTIONS, FRAME = "explained scores", "selected tile"
DISMISSED, OVERLAP, SHIFTED = "dismissed tiles", "overlap", "shifted tile"
VIEW_KEY = "slide2pixel.overlay"
"""Under this, a layer of results keeps its view and its role, for napari's writers."""
PREDICTION = "predicted"
TISSUE, TILES, UNEXAMINED = "tissue", "tiles to score", "not examined"


@dataclass(frozen=True, eq=False)
class Result:
    """Scores, with the slide and the model exactly as they were scored."""

    slide: Slide
    model_folder: Path
    card: ModelCard
    scores: Scores
    explanations: dict[Tile, Explanation] = field(default_factory=dict)
    dismissed: set[Tile] = field(default_factory=set)
    store: Path | None = None
    """Where new explanations are saved, for a slide of a study."""

    def explained(self, kind: str) -> dict[Tile, Explanation]:
        """Return the explanations that have a map."""
        return {tile: each for tile, each in self.explanations.items() if kind in each.maps}

    def top(self, count: int) -> list[Tile]:
        best = self.scores.top(count + len(self.dismissed))
        return [tile for tile in best if tile not in self.dismissed][:count]

    @cached_property
    def score_of(self) -> dict[Tile, float]:
        return dict(zip(self.scores.grid, self.scores.tiles["score"], strict=True))

    @property
    def tile_size(self) -> int:
        return self.scores.grid[0].size

    def tile_at(self, x: float, y: float) -> Tile | None:
        size = self.tile_size
        tile = Tile(int(x // size) * size, int(y // size) * size, size)
        return tile if tile in self.score_of else None


class SlideView:
    def __init__(self, layers: LayerList, layer: Layer) -> None:
        self.layer = layer
        self.content_hash = ""
        """Empty until the whole file has been read, in the background."""
        self.study: SavedStudy | None = None
        self.name_in_study = ""
        self.result: Result | None = None
        self.selected: Tile | None = None
        self.found_tissue: TissueMask | None = None
        self.in_view: Box | None = None
        """What the user looks at. Scoring reads it from its own thread."""
        self.is_scoring = self.is_closed = False
        self.shown_mask = (DEFAULT_KIND, DEFAULT_THRESHOLD)
        self.has_visited = False
        """Whether the user has gone to a tile yet, or still sees the whole slide."""
        self.overlays: dict[str, Layer] = {}
        self._layers = layers
        self._cells: dict[Layer, float] = {}
        self._hidden: set[Layer] = set()
        self.in_front = True
        for event in (layer.events.scale, layer.events.translate, layer.events.affine):
            event.connect(self._follow_slide)

    @property
    def slide(self) -> Slide:
        slide: Slide = self.layer.metadata[SLIDE_KEY]
        return slide

    def replace_slide(self, slide: Slide) -> None:
        """Take the same slide with another pixel size."""
        self.layer.metadata[SLIDE_KEY] = slide
        self.remove(TILES)
        _update(self.layer, physical_size(slide))
        self._follow_slide()

    def owns(self, layer: Layer) -> bool:
        return layer is self.layer or layer in self._cells

    def attach(self, layer: Layer, cell: float = 1) -> None:
        """Lay a layer on the slide, and from now on move, hide and show it with the slide."""
        self._cells[layer] = cell
        _update(layer, grid_transform(self.layer, cell))
        if not self.in_front:
            self._hide([layer])

    def forget(self, layer: Layer) -> None:
        self._cells.pop(layer, None)
        self._hidden.discard(layer)
        self.overlays = {role: kept for role, kept in self.overlays.items() if kept is not layer}

    def set_in_front(self, in_front: bool) -> None:
        """All slides share one origin, so one's map must never show over another's tissue."""
        self.in_front = in_front
        if in_front:
            for layer in {self.layer, *self._hidden}:
                layer.visible = True
            self._hidden.clear()
        else:
            self._hide([self.layer, *self._cells])

    def close(self) -> None:
        """Remove what was computed. What the user drew or loaded stays, hidden."""
        self.is_closed = True
        self._hide(self._cells)
        # Not at once: napari may be going through the layers to remove them itself.
        QTimer.singleShot(0, lambda: self.remove(*self.overlays))

    def clear(self) -> None:
        """Remove the results' layers. The tissue mask and the prediction are none of them."""
        self.remove(*self.overlays.keys() - {TISSUE, PREDICTION})

    def tissue(self) -> TissueMask | None:
        """Return the previewed mask, with what the user has painted."""
        if not self.found_tissue or (layer := self.overlays.get(TISSUE)) is None:
            return None
        labels = np.asarray(layer.data)
        ink = (labels == overlays.INK) | (labels == overlays.INKED_TISSUE)
        return self.found_tissue.corrected((labels > 0) & (labels != overlays.INK), ink)

    def show_tissue(self, tissue: TissueMask) -> None:
        self.found_tissue = tissue
        self.show(TISSUE, overlays.tissue_layer_data(tissue), tissue.step)
        self.overlays[TISSUE].editable = True

    def show_unexamined(self, coverage: Coverage) -> None:
        if coverage.unexamined.any():
            self.show(UNEXAMINED, overlays.unexamined_layer_data(coverage), coverage.step)

    def raise_layer(self, layer: Layer) -> None:
        if layer in self._layers:
            self._layers.move(self._layers.index(layer), len(self._layers))

    def show_scores(self, size: int, scores: Mapping[Tile, float]) -> None:
        self.show(SCORES, overlays.score_layer_data(self.slide, size, scores), size)

    def show_dismissed(self) -> None:
        if self.result and self.result.dismissed:
            self.show(DISMISSED, overlays.cross_layer_data(sorted(self.result.dismissed)))
        else:
            self.remove(DISMISSED)

    def show_explanations(self, kind: str, threshold: float) -> None:
        if not (self.result and (explained := self.result.explained(kind).values())):
            self.remove(ATTRIBUTION, MASK, CAPTIONS)
            return
        cell = self.result.tile_size / self.result.card.tile_size
        self.show(ATTRIBUTION, overlays.attribution_layer_data(self.slide, explained, kind), cell)
        self.show_mask(kind, threshold)
        self.show(CAPTIONS, overlays.caption_layer_data(explained))

    def show_mask(self, kind: str, threshold: float) -> None:
        if self.result and (explained := self.result.explained(kind).values()):
            cell = self.result.tile_size / self.result.card.tile_size
            self.shown_mask = (kind, threshold)
            self.show(MASK, overlays.mask_layer_data(self.slide, explained, kind, threshold), cell)

    def show(self, role: str, layer_data: LayerData, cell: float = 1) -> None:
        """Add the slide's layer for a role, or give new data to the one that it has."""
        data, options, kind = layer_data
        if (layer := self.overlays.get(role)) is not None and self._cells[layer] == cell:
            layer.data = data
            if "features" in options:
                layer.features = options["features"]
        else:
            self.remove(role)
            placed = {"name": f"{self.slide.name} {role}", **grid_transform(self.layer, cell)}
            layer = self.overlays[role] = Layer.create(data, options | placed, kind)
            layer.metadata[VIEW_KEY] = (weakref.ref(self), role)
            if role == MASK:
                layer.contour = 2
            self.attach(layer, cell)
            self._insert(layer)
        layer.editable = False  # assigning data turns it back on

    def remove(self, *roles: str) -> None:
        for role in roles:
            if (layer := self.overlays.get(role)) is not None:
                self.forget(layer)
                if layer in self._layers:
                    self._layers.remove(layer)

    def _insert(self, layer: Layer) -> None:
        """Put an overlay below the annotations, and leave the user's active layer active."""
        below = [self.layer, *(other for other in self.overlays.values() if other is not layer)]
        active = self._layers.selection.active
        self._layers.insert(max(map(self._layers.index, below)) + 1, layer)
        self._layers.selection.active = active

    def _hide(self, layers: Iterable[Layer]) -> None:
        for layer in layers:
            if layer.visible:
                self._hidden.add(layer)
                layer.visible = False

    def _follow_slide(self) -> None:
        for layer, cell in self._cells.items():
            _update(layer, grid_transform(self.layer, cell))


def _update(layer: Layer, attributes: Mapping[str, object]) -> None:
    for name, value in attributes.items():
        setattr(layer, name, value)
