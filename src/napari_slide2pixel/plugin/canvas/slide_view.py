"""The layers that lie on one open slide."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from napari.components import LayerList
from napari.layers import Layer
from psygnal import SignalInstance
from qtpy.QtCore import QTimer

from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.canvas import overlays
from napari_slide2pixel.plugin.canvas.layer_data import HAND_OVER_KEY, LayerData, physical_size
from napari_slide2pixel.plugin.canvas.placement import grid_transform
from napari_slide2pixel.plugin.canvas.registry import LayerRegistry, Role
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import TissueMask


class SlideView:
    """The layers of one open slide. It draws the slide's state, and follows its signals.

    Attributes:
        layer: The slide's own Image layer.
        state: What is known of the slide.
        overlays: The layers that we have computed for it, by role.
        shown_mask: The kind of map and the threshold that its mask layer shows.
    """

    def __init__(
        self,
        layers: LayerList,
        registry: LayerRegistry,
        layer: Layer,
        state: SlideState,
        session: Session,
    ) -> None:
        self.layer, self.state = layer, state
        self.overlays: dict[Role, Layer] = {}
        self.shown_mask = (session.kind, session.threshold)
        self._layers, self._registry, self._session = layers, registry, session
        self._found_tissue: TissueMask | None = None
        self._cells: dict[Layer, float] = {}
        self._hidden: set[Layer] = set()
        for event in (layer.events.scale, layer.events.translate, layer.events.affine):
            event.connect(self._follow_slide)
        for signal, draw in self._drawings():
            signal.connect(draw, priority=1)  # tabs find the layers ready when their turn comes

    @property
    def slide(self) -> Slide:
        return self.state.slide

    def owns(self, layer: Layer) -> bool:
        return layer is self.layer or layer in self._cells

    def attach(self, layer: Layer, cell: float = 1) -> None:
        """Lay a layer on the slide, and from now on move, hide and show it with the slide."""
        self._cells[layer] = cell
        _update(layer, grid_transform(self.layer, cell))
        if not self.state.in_front:
            self._hide([layer])

    def forget(self, layer: Layer) -> None:
        self._cells.pop(layer, None)
        self._hidden.discard(layer)
        self.overlays = {role: kept for role, kept in self.overlays.items() if kept is not layer}

    def follow_front(self) -> None:
        """Show the layers if the slide is in front, and else hide them.

        All slides share one origin, so one's map must never show over another's tissue.
        """
        if self.state.in_front:
            for layer in {self.layer, *self._hidden}:
                layer.visible = True
            self._hidden.clear()
        else:
            self._hide([self.layer, *self._cells])

    def close(self) -> None:
        """Remove what was computed. What the user drew or loaded stays, hidden."""
        for signal, draw in self._drawings():
            signal.disconnect(draw)
        self._hide(self._cells)
        # Not at once: napari may be going through the layers to remove them itself.
        QTimer.singleShot(0, lambda: self.remove(*self.overlays))

    def tissue(self) -> TissueMask | None:
        """Return the previewed mask, with what the user has painted."""
        if not self._found_tissue or (layer := self.overlays.get(Role.TISSUE)) is None:
            return None
        labels = np.asarray(layer.data)
        ink = (labels == overlays.INK) | (labels == overlays.INKED_TISSUE)
        return self._found_tissue.corrected((labels > 0) & (labels != overlays.INK), ink)

    def show_tissue(self, tissue: TissueMask) -> None:
        self._found_tissue = tissue
        self.show(Role.TISSUE, overlays.tissue_layer_data(tissue), tissue.step)
        self.overlays[Role.TISSUE].editable = True

    def raise_layer(self, layer: Layer) -> None:
        if layer in self._layers:
            self._layers.move(self._layers.index(layer), len(self._layers))

    def show_scores(self, size: int, scores: Mapping[Tile, float]) -> None:
        self.show(Role.SCORES, overlays.score_layer_data(self.slide, size, scores), size)

    def show(self, role: Role, layer_data: LayerData, cell: float = 1) -> None:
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
            self._registry.register(layer, self.slide.path, role)
            if role == Role.MASK:
                layer.contour = 2
            self.attach(layer, cell)
            self._insert(layer)
        layer.editable = False  # assigning data turns it back on

    def remove(self, *roles: Role) -> None:
        for role in roles:
            if (layer := self.overlays.get(role)) is not None:
                self.forget(layer)
                if layer in self._layers:
                    self._layers.remove(layer)

    def _drawings(self) -> list[tuple[SignalInstance, Callable[[], None]]]:
        """Return each signal that changes the picture, with what redraws it."""
        return [
            (self.state.slide_replaced, self._show_pixel_size),
            (self.state.result_changed, self._show_result),
            (self.state.selection_changed, self._show_selection),
            (self.state.dismissals_changed, self._show_dismissed),
            (self.state.explanations_changed, self._show_explanations),
            (self._session.kind_changed, self._show_explanations),
            (self._session.threshold_changed, self._show_mask),
        ]

    def _show_pixel_size(self) -> None:
        self.layer.metadata[HAND_OVER_KEY] = self.slide
        self.remove(Role.TILES)
        _update(self.layer, physical_size(self.slide))
        self._follow_slide()

    def _show_result(self) -> None:
        self.remove(*self.overlays.keys() - {Role.TISSUE, Role.PREDICTION})
        if (tissue := self.overlays.get(Role.TISSUE)) is not None:
            tissue.mode, tissue.visible = "pan_zoom", False
        if result := self.state.result:
            self.show_scores(result.tile_size, result.score_of)
            if (coverage := result.scores.coverage).unexamined.any():
                self.show(Role.UNEXAMINED, overlays.unexamined_layer_data(coverage), coverage.step)
            self._show_explanations()
            self._show_dismissed()

    def _show_selection(self) -> None:
        if tile := self.state.selected:
            self.show(Role.FRAME, overlays.frame_layer_data([tile]))
        else:
            self.remove(Role.FRAME)

    def _show_dismissed(self) -> None:
        if (result := self.state.result) and result.dismissed:
            self.show(Role.DISMISSED, overlays.cross_layer_data(sorted(result.dismissed)))
        else:
            self.remove(Role.DISMISSED)

    def _show_explanations(self) -> None:
        result, kind = self.state.result, self._session.kind
        if not (result and (explained := result.explained(kind).values())):
            self.remove(Role.ATTRIBUTION, Role.MASK, Role.CAPTIONS)
            return
        maps = overlays.attribution_layer_data(self.slide, explained, kind)
        self.show(Role.ATTRIBUTION, maps, result.tile_size / result.card.tile_size)
        self._show_mask()
        self.show(Role.CAPTIONS, overlays.caption_layer_data(explained))

    def _show_mask(self) -> None:
        result, kind, threshold = self.state.result, self._session.kind, self._session.threshold
        if result and (explained := result.explained(kind).values()):
            self.shown_mask = (kind, threshold)
            masks = overlays.mask_layer_data(self.slide, explained, kind, threshold)
            self.show(Role.MASK, masks, result.tile_size / result.card.tile_size)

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
