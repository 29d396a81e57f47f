"""Any Shapes or Labels layer as something to compare explanations with."""

from collections.abc import Iterable

import numpy as np
from napari.layers import Labels, Layer, Shapes
from numpy.typing import NDArray

from napari_slide2pixel.annotations.truth import Centres, Truth, pixel_centres
from napari_slide2pixel.geometry import Mask, Tile
from napari_slide2pixel.plugin.canvas.placement import layer_to_slide
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.shapes import annotations_of, source_of
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.canvas.views import SlideViews

ANY_LABEL = "Any label"
_MODELS_MARK = "outlined by a model"


class PaintedLabels(Truth):
    """A Labels layer as a truth, wherever its transform puts it on the slide."""

    def __init__(self, layer: Labels, slide_layer: Layer, tiles: Iterable[Tile]) -> None:
        """Take the labels in `tiles` as the classes: the whole layer may be too large to search."""
        self._data = layer.data[0] if layer.multiscale else layer.data
        matrix, self._offset = layer_to_slide(layer, slide_layer)
        self._to_layer = np.linalg.inv(matrix)
        samples = (self._at(*pixel_centres(*tile.box, (128, 128))) for tile in tiles)
        found = sorted({label for sample in samples for label in np.unique(sample).tolist()} - {0})
        self.classes = [ANY_LABEL, *(f"Label {label}" for label in found[:100])]

    def class_for(self, lesion: str) -> str | None:
        return ANY_LABEL if len(self.classes) <= 2 else None

    def _contains(self, xs: Centres, ys: Centres, classes: set[str]) -> Mask:
        labels = self._at(xs, ys)
        if ANY_LABEL.casefold() in classes:
            return np.asarray(labels != 0)
        return np.isin(labels, [int(name.split()[-1]) for name in classes])

    def _at(self, xs: Centres, ys: Centres) -> NDArray[np.int64]:
        points = (np.stack(np.meshgrid(xs, ys), -1) - self._offset) @ self._to_layer
        cells = np.floor(points).astype(int)[..., ::-1]
        inside = ((cells >= 0) & (cells < self._data.shape)).all(-1)
        labels = np.zeros(inside.shape, np.int64)
        if inside.any():
            (top, left), (bottom, right) = cells[inside].min(0), cells[inside].max(0) + 1
            window = np.asarray(self._data[top:bottom, left:right])
            labels[inside] = window[tuple((cells[inside] - (top, left)).T)]
        return labels


def truth_layers(views: SlideViews) -> list[Layer]:
    """Return the layers that can be compared with, but for those of other slides."""

    def serves(layer: Layer) -> bool:
        role = views.registry.role_of(layer)
        if role is Role.PREDICTION:
            return bool(views.current and views.current.owns(layer))
        is_flat_labels = isinstance(layer, Labels) and layer.ndim == 2
        return (is_flat_labels or isinstance(layer, Shapes)) and role in (None, Role.ANNOTATIONS)

    return list(filter(serves, views.layers_here()))


def came_from_a_model(layer: Layer | None) -> bool:
    """Tell whether a layer was read from a file of a model's outlines."""
    source = None if layer is None else source_of(layer)
    properties = (each.extras.get("properties", {}) for each in source.regions) if source else ()
    return any(each.get("name") == _MODELS_MARK for each in properties)


def truth_of(layer: Layer, view: SlideView) -> Truth:
    """Return what a layer marks on a slide."""
    state = view.state
    if isinstance(layer, Shapes):
        return annotations_of(layer, view.layer)
    if state.prediction and layer is view.overlays.get(Role.PREDICTION):
        return state.prediction
    return PaintedLabels(layer, view.layer, state.result.explanations if state.result else ())
