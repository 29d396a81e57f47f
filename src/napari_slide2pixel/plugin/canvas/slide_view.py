"""The layers that lie on one open slide."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext

import numpy as np
from matplotlib.colors import to_rgba_array
from napari.components import LayerList
from napari.layers import Layer
from psygnal import SignalInstance
from qtpy.QtCore import QTimer

from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.exports.qupath import mask_regions
from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.plugin.canvas import overlays
from napari_slide2pixel.plugin.canvas.focus_lines import FocusLines, brackets
from napari_slide2pixel.plugin.canvas.layer_data import HAND_OVER_KEY, LayerData, physical_size
from napari_slide2pixel.plugin.canvas.placement import grid_transform
from napari_slide2pixel.plugin.canvas.registry import LayerRegistry, Role
from napari_slide2pixel.plugin.state.session import CELL_MAP, Session
from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.reports.colours import ORANGE, UNEXAMINED_COLOUR, as_hex
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import TissueMask

_FILLS = (Role.SCORES, Role.ATTRIBUTION, Role.CELLS, Role.OVERLAP, Role.PREDICTION, Role.TISSUE)
_LEAST_MAP = 16  # a tile's side, in screen pixels


class SlideView:
    """The layers of one open slide. It draws the slide's state, and follows its signals.

    Attributes:
        layer: The slide's own Image layer.
        state: What is known of the slide.
        overlays: The layers that we have computed for it, by role.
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
        self._layers, self._registry, self._session = layers, registry, session
        self._found_tissue: TissueMask | None = None
        self._cells: dict[Layer, float] = {}
        self._hidden: set[Layer] = set()
        self._lines: dict[Role, list[tuple[FocusLines, str]]] = {}
        self._line_width = 1.0
        self._maps_wait = False
        """Whether a result's saved maps are still to be drawn, as they would be mere specks."""
        for event in (layer.events.scale, layer.events.translate, layer.events.affine):
            event.connect(self._follow_slide)
        for signal, draw in self._drawings():
            signal.connect(draw, priority=1)  # tabs find the layers ready when their turn comes

    @property
    def slide(self) -> Slide:
        return self.state.slide

    def mask_regions(self) -> list[Region]:
        """Return what the mask layer shows, for QuPath."""
        session, result = self._session, self.state.result
        if not result:
            return []
        kind = session.kind_for(result)
        return mask_regions(session.masked(result), result.card, kind, session.threshold)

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
        self._lines = {
            role: lines
            for role, lines in self._lines.items()
            if self.overlays.get(role) is not layer
        }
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
        self._rename()

    def close(self) -> None:
        """Remove what was computed. What the user drew or loaded stays, hidden."""
        for signal, draw in self._drawings():
            signal.disconnect(draw)
        self._hide(self._cells)
        self._rename()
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

    def draw_foci(self, width: float, seen: Box) -> None:
        """Draw the model's outlines for a line width and a view, both in level-0 pixels."""
        for role, groups in self._lines.items():
            if not all(lines.suit(width, seen) for lines, _ in groups):
                parts, colours = (
                    [lines.segments(width, seen) for lines, _ in groups],
                    [c for _, c in groups],
                )
                self.show(role, overlays.line_layer_data(np.concatenate(parts), colours[0]))
                if colours[1:]:
                    each = np.repeat(to_rgba_array(colours), list(map(len, parts)), axis=0)
                    self.overlays[role].edge_color = each if len(each) else colours[0]
        if width != self._line_width:
            self._line_width = width
            if self.state.focus and Role.FRAME in self.overlays:
                self._show_selection()

    def draw_maps(self, zoom: float) -> None:
        """Draw the maps that came with the result, once they can be made out."""
        result = self.state.result
        if self._maps_wait and result and result.tile_size * zoom >= _LEAST_MAP:
            self._show_explanations()

    def show(self, role: Role, layer_data: LayerData, cell: float = 1) -> None:
        """Add the slide's layer for a role, or give new data to the one that it has."""
        data, options, kind = layer_data
        if (layer := self.overlays.get(role)) is not None and self._cells[layer] == cell:
            layer.data = data
            if "features" in options:
                layer.features = options["features"]
        else:
            self.remove(role)
            placed = {"name": self._name(role), **grid_transform(self.layer, cell)}
            layer = self.overlays[role] = Layer.create(data, options | placed, kind)
            self._registry.register(layer, self.slide.path, role)
            if role == Role.MASK:
                layer.contour = 2
            self.attach(layer, cell)
            self._insert(layer, role)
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
            (self.state.dismissals_changed, self._show_standing),
            (self.state.explanations_changed, self._show_explanations),
            (self._session.kind_changed, self._show_explanations),
            (self._session.threshold_changed, self._follow_threshold),
            (self._session.all_hot_spots_changed, self._show_explanations),
            (self._session.colours_tiles_changed, self._show_colours_if_wanted),
        ]

    def _show_pixel_size(self) -> None:
        self.layer.metadata[HAND_OVER_KEY] = self.slide
        self.remove(Role.TILES)
        _update(self.layer, physical_size(self.slide))
        self._follow_slide()

    def _show_result(self) -> None:
        self._lines.clear()
        self._maps_wait = True
        self.remove(*self.overlays.keys() - {Role.TISSUE, Role.PREDICTION})
        if (tissue := self.overlays.get(Role.TISSUE)) is not None:
            tissue.mode, tissue.visible = "pan_zoom", False
        if result := self.state.result:
            if (coverage := result.scores.coverage).unexamined.any():
                self.show(Role.UNEXAMINED, overlays.unexamined_layer_data(coverage), coverage.step)
            if result.patches:
                self._lines[Role.PATCHES] = [(FocusLines(result.patches), ORANGE)]
            if others := [each for each in result.others if each.standing_foci]:
                self._lines[Role.OTHER_LESIONS] = [
                    (FocusLines(each.standing_foci), as_hex(each.scores.colour)) for each in others
                ]
            self._show_standing()
            self._show_colours_if_wanted()

    def _show_standing(self) -> None:
        """Draw all that a dismissal changes. The outlines follow when the zoom is known."""
        if not (result := self.state.result):
            return
        self.show_scores(result.tile_size, result.score_of)
        if not self._maps_wait:
            self._show_explanations()
        if result.has_cells:
            gone = [focus for focus in result.foci if focus.peak in result.dismissed]
            for role, foci, colour in (
                (Role.OUTLINES, result.standing_foci, as_hex(result.scores.colour)),
                (Role.DISMISSED_FOCI, gone, UNEXAMINED_COLOUR),
            ):
                if foci:
                    self._lines[role] = [(FocusLines(foci), colour)]
                else:
                    self._lines.pop(role, None)
                    self.remove(role)
        elif result.dismissed:
            self.show(Role.DISMISSED, overlays.cross_layer_data(sorted(result.dismissed)))
        else:
            self.remove(Role.DISMISSED)

    def _show_colours_if_wanted(self) -> None:
        """Leave the tissue of a cell model's slide untinted, until the user asks for colour."""
        result, layer = self.state.result, self.overlays.get(Role.SCORES)
        if result and result.has_cells and layer is not None:
            wanted = self._session.colours_tiles
            layer.visible = wanted and self.state.in_front
            self._hidden.discard(layer)
            if wanted and not self.state.in_front:
                self._hidden.add(layer)

    def _show_selection(self) -> None:
        """Frame the selected tile, and point out the selected focus where there are several."""
        state = self.state
        if not state.selected:
            self.remove(Role.FRAME)
            return
        lines = [overlays.frame_layer_data([state.selected])[0]]
        if state.focus and state.result and len(state.result.foci) > 1:
            lines.append(brackets(state.focus, self._line_width))
        self.show(Role.FRAME, overlays.line_layer_data(np.concatenate(lines)))

    def _show_explanations(self) -> None:
        session, result, self._maps_wait = self._session, self.state.result, False
        kind = session.kind_for(result)
        if not (result and (explained := result.explained(kind))):
            self.remove(Role.ATTRIBUTION, Role.CELLS, Role.MASK, Role.CAPTIONS)
            return
        if session.map_for(result) == CELL_MAP and (pooling := result.card.pooling):
            self.remove(Role.ATTRIBUTION)
            cells = overlays.cell_layer_data(self.slide, explained.values(), pooling)
            self.show(Role.CELLS, cells, result.tile_size / pooling.cells)
        elif ranked := [
            each
            for tile, each in explained.items()
            if session.shows_hot_spots(result, tile) or result.was_asked_about(tile)
        ]:
            self.remove(Role.CELLS)
            maps = overlays.attribution_layer_data(self.slide, ranked, kind)
            self.show(Role.ATTRIBUTION, maps, result.tile_size / result.card.tile_size)
        else:
            self.remove(Role.ATTRIBUTION, Role.CELLS)
        self._show_mask()
        scores = {tile: result.current_score(tile) for tile in explained}
        self.show(Role.CAPTIONS, overlays.caption_layer_data(scores))

    def _follow_threshold(self) -> None:
        if self._maps_wait:
            self._show_explanations()
        else:
            self._show_mask()

    def _show_mask(self) -> None:
        session, result = self._session, self.state.result
        if result and (masked := session.masked(result)):
            kind = session.kind_for(result)
            masks = overlays.mask_layer_data(self.slide, masked, kind, session.threshold)
            self.show(Role.MASK, masks, result.tile_size / result.card.tile_size)
        else:
            self.remove(Role.MASK)

    def _insert(self, layer: Layer, role: Role) -> None:
        """Put an overlay below the annotations, and leave the user's active layer active."""
        below = [self.layer, *(other for other in self.overlays.values() if other is not layer)]
        active, place = self._layers.selection.active, max(map(self._layers.index, below)) + 1
        if role in _FILLS and (outlines := self.overlays.get(Role.OUTLINES)) is not None:
            place = self._layers.index(outlines)  # no colour may cover them
        # Where the selection ends as it began, napari need not follow it to the new layer and back.
        with nullcontext() if active is None else self._layers.selection.events.blocker_all():
            self._layers.insert(place, layer)
            self._layers.selection.active = active

    def _name(self, role: Role) -> str:
        """Return an overlay's name, which is short while its slide is the one on screen."""
        if role is Role.PREDICTION:  # a truth, which is listed among the annotations
            return f"{self.slide.name} {role}"
        is_shown = self.state.in_front and not self.state.is_closed
        return str(role) if is_shown else f"{role} ({self.slide.name})"

    def _rename(self) -> None:
        for role, layer in self.overlays.items():
            if role is not Role.PREDICTION:  # its name may say that it is incomplete
                layer.name = self._name(role)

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
