"""What the widgets of one viewer share: the open slides, and which of them is in front."""

import html
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from napari import Viewer
from napari.layers import Labels, Layer, Shapes
from napari.utils.notifications import show_warning
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QInputDialog

from napari_slide2pixel.annotations.read import other_slide_note
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.explanation import DEFAULT_KIND, DEFAULT_THRESHOLD
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin import overlays
from napari_slide2pixel.plugin.autosave import Autosave
from napari_slide2pixel.plugin.navigation import Navigation
from napari_slide2pixel.plugin.preferences import remember, remembered
from napari_slide2pixel.plugin.reading import Reading
from napari_slide2pixel.plugin.shapes import SOURCE_KEY, annotations_of, place_on
from napari_slide2pixel.plugin.slide_layer import SLIDE_KEY, slide_layer_data
from napari_slide2pixel.plugin.slide_view import FRAME, TISSUE, VIEW_KEY, Result, SlideView
from napari_slide2pixel.reports.colours import ANNOTATION_COLOUR
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.slides.slide import Slide

_BOUND_KEY = "slide2pixel.slide_path"


class Session(QObject):
    changed = Signal()
    slide_changed = Signal()
    """Another slide, or none, has come to the front."""
    reading_changed = Signal()
    """The reader's name has changed, or whether they read blind."""
    score_shown = Signal()
    autosave_failed = Signal(str)
    """With the reason, or with no text once all is saved again."""
    truth_edited = Signal()
    model_chosen = Signal()
    hovered = Signal(object)
    """With the score under the pointer, or None."""

    _sessions: ClassVar[weakref.WeakKeyDictionary[Viewer, "Session"]] = weakref.WeakKeyDictionary()

    @classmethod
    def of(cls, viewer: Viewer) -> "Session":
        viewer = getattr(viewer, "__wrapped__", viewer)  # widgets get a proxy, on which `is` fails
        if viewer not in cls._sessions:
            cls._sessions[viewer] = cls(viewer)
        return cls._sessions[viewer]

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer: Viewer = weakref.proxy(viewer)
        self.views: list[SlideView] = []
        self.current: SlideView | None = None
        self.kind, self.threshold, self.top_count = DEFAULT_KIND, DEFAULT_THRESHOLD, 8
        self.model_folder = remembered().model
        self.model_class: str | None = None
        self.study: SavedStudy | None = None
        self.reading, self.autosave = Reading(), Autosave(self)
        self.navigation = Navigation(self)
        self._switching = False
        self._undone = weakref.WeakKeyDictionary[Layer, int]()
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._on_removed)
        for layer in list(viewer.layers):
            self._adopt(layer)

    @property
    def result(self) -> Result | None:
        """The current slide's scores, unless new ones are on their way."""
        return self.current.result if self.current and not self.current.is_scoring else None

    def view_at(self, path: Path) -> SlideView | None:
        """Return the open slide that is this file."""
        return next((v for v in self.views if v.slide.path.resolve() == path.resolve()), None)

    def show_slide(self, slide: Slide) -> SlideView:
        """Bring a slide into view. It is added only if it is not open already."""
        if view := self.view_at(slide.path):
            self.look_at(view)
            return view
        self.viewer.add_layer(Layer.create(*slide_layer_data(slide)))
        return self.views[-1]

    def look_at(self, view: SlideView) -> None:
        self.bring_to_front(view)
        self.viewer.fit_to_view(layers=[view.layer])

    def bring_to_front(self, view: SlideView | None) -> None:
        before, self.current, self._switching = self.current, view, True
        for other in self.views:
            other.set_in_front(other is view)
        self._switching = False
        self.viewer.canvas.overlays.scale_bar.visible = bool(view and view.slide.mpp)
        self.navigation.suit_zoom()
        if view is not before:
            self.slide_changed.emit()
        self.changed.emit()

    def set_reading(self, reader: str, blind: bool) -> None:
        reading = self.reading
        if (reader, blind) != (reading.reader, reading.blind):
            self.autosave.save()
            reading.reader, reading.blind = reader, blind
            remember(reader=reader, blind=blind)
            self._save_scored()
            for view in self.views:
                self.autosave.restore(view)
            self.reading_changed.emit()

    def note_score_shown(self, slide: Slide) -> None:
        """Record that the reader sees the scores of a slide, which has been hashed."""
        if slide.content_hash not in self.reading.scored:
            self.reading.scored.add(slide.content_hash)
            self._save_scored()
            self.score_shown.emit()

    def _save_scored(self) -> None:
        with suppress(Slide2PixelError):  # Study says so, where it matters
            self.reading.save_scored()

    def find_in_study(self, view: SlideView) -> None:
        """Treat a slide that was opened by itself as the open study's, if it is one of them."""
        if view.study or not (self.study and view.content_hash):
            return
        for record in self.study.results.records.copy().values():
            if record.content_hash == view.content_hash:
                view.study, view.name_in_study = self.study, record.name
                if record.cropped is not None:
                    self.set_cropped(view, record.cropped)
                return

    def set_cropped(self, view: SlideView, cropped: bool) -> None:
        """Say whether QuPath crops a slide, and move its layers from QuPath to match."""
        self.autosave.save()
        view.slide.cropped = cropped
        for layer in self.viewer.layers:
            source = layer.metadata.get(SOURCE_KEY)
            if source and source.frame == "qupath" and view.owns(layer):
                place_on(layer, view.slide)
                self.autosave.rebase(layer)
        self.changed.emit()

    def set_result(self, view: SlideView, result: Result | None) -> None:
        view.result, view.is_scoring = result, False
        view.clear()
        if (tissue := view.overlays.get(TISSUE)) is not None:
            tissue.mode, tissue.visible = "pan_zoom", False
        if result:
            view.show_scores(result.tile_size, result.score_of)
            view.show_unexamined(result.scores.coverage)
            view.show_explanations(self.kind, self.threshold)
            view.show_dismissed()
        self.select(view, result.top(1)[0] if result else None)
        view.has_visited = False

    def choose_model(self, folder: Path | None, class_name: str | None = None) -> None:
        if (folder, class_name) != (self.model_folder, self.model_class):
            self.model_folder, self.model_class = folder, class_name
            self.model_chosen.emit()

    def select(self, view: SlideView, tile: Tile | None) -> None:
        view.selected, view.has_visited = tile, True
        if tile:
            view.show(FRAME, overlays.frame_layer_data([tile]))
        else:
            view.remove(FRAME)
        self.navigation.suit_zoom()
        self.changed.emit()

    def set_map(self, kind: str, threshold: float) -> None:
        same_kind, self.kind, self.threshold = kind == self.kind, kind, threshold
        for view in self.views:
            if not view.is_scoring:
                (view.show_mask if same_kind else view.show_explanations)(kind, threshold)
        self.changed.emit()

    def layers_here(self) -> list[Layer]:
        """Return the layers, but for those that were loaded or drawn for another slide."""
        here = self.current.slide.path if self.current else None
        return [each for each in self.viewer.layers if each.metadata.get(_BOUND_KEY, here) == here]

    def shapes_layers(self) -> list[Shapes]:
        return [layer for layer in self.layers_here() if isinstance(layer, Shapes)]

    def loaded_shapes(self) -> list[Shapes]:
        return [layer for layer in self.shapes_layers() if SOURCE_KEY in layer.metadata]

    def view_of(self, layer: Shapes) -> SlideView | None:
        """Return the open slide that a Shapes layer lies on."""
        if (path := layer.metadata.get(_BOUND_KEY)) is None:
            return None if SOURCE_KEY in layer.metadata else self.current
        return next((view for view in self.views if view.slide.path == path), None)

    def bind(self, layer: Shapes, view: SlideView) -> None:
        is_new_file = SOURCE_KEY in layer.metadata and _BOUND_KEY not in layer.metadata
        if is_new_file:
            try:
                place_on(layer, view.slide)
            except Slide2PixelError as error:  # the layer waits for the right slide
                layer.visible = False
                show_warning(html.escape(str(error)))
                return
        layer.metadata[_BOUND_KEY] = view.slide.path
        view.attach(layer)
        self.autosave.take_over(layer, view)
        if is_new_file:
            strays = annotations_of(layer, view.layer).stray_note(view.slide.bounds)
            misnamed = other_slide_note(layer.metadata[SOURCE_KEY].path, view.slide)
            for note in filter(None, (misnamed, strays)):
                show_warning(html.escape(note))
        self.navigation.suit_zoom()
        self.changed.emit()

    def add_annotations(self, layer: Shapes, view: SlideView) -> None:
        layer.metadata[_BOUND_KEY] = view.slide.path
        view.attach(layer)
        self.viewer.add_layer(layer)

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)
        if SLIDE_KEY in event.value.metadata:
            self.viewer.fit_to_view(layers=[event.value])

    def _adopt(self, layer: Layer) -> None:
        layer.events.visible.connect(self._on_visibility)
        if SLIDE_KEY in layer.metadata:
            self._adopt_slide(layer)
        elif isinstance(layer, Shapes):
            self._adopt_shapes(layer)
        elif isinstance(layer, Labels) and VIEW_KEY not in layer.metadata:
            self._adopt_labels(layer)

    def _adopt_labels(self, layer: Labels) -> None:
        events = layer.events
        for edit in (events.paint, events.data, events.scale, events.translate, events.affine):
            edit.connect(self._on_truth_edited)
        events.set_data.connect(self._on_redrawn)
        if self.current:
            layer.metadata.setdefault(_BOUND_KEY, self.current.slide.path)
        self.changed.emit()

    def _on_redrawn(self, event: Any) -> None:
        """Undo has no event of its own, and only napari's history shows that it happened."""
        undone = len(getattr(event.source, "_redo_history", ()))
        if undone != self._undone.get(event.source, 0):
            self._undone[event.source] = undone
            self.truth_edited.emit()

    def _adopt_slide(self, layer: Layer) -> None:
        view = SlideView(self.viewer.layers, layer)
        self.views.append(view)
        self.autosave.open(view)
        self.bring_to_front(view)
        for shapes in self.shapes_layers():
            awaited_it = SOURCE_KEY in shapes.metadata or _BOUND_KEY in shapes.metadata
            if awaited_it and not any(other.owns(shapes) for other in self.views):
                shapes.visible = True
                self.bind(shapes, view)
                # napari is still adding the slide; only then can anything be put above it.
                QTimer.singleShot(0, lambda shapes=shapes: view.raise_layer(shapes))

    def _adopt_shapes(self, layer: Shapes) -> None:
        events = layer.events
        for edit in (events.data, events.features, events.scale, events.translate, events.affine):
            edit.connect(self._on_truth_edited)
        events.name.connect(self._on_truth_edited)
        if _BOUND_KEY in layer.metadata or not self.current:
            pass
        elif source := layer.metadata.get(SOURCE_KEY):
            view = self._slide_for(source.path)
            self.bind(layer, view)
            self.bring_to_front(view)
        elif not layer.nshapes and layer.ndim == 2:
            # A new layer inherits the active one's transform, which may be the tile grid's.
            layer.current_face_color, layer.current_edge_color = "transparent", ANNOTATION_COLOUR
            self.bind(layer, self.current)
        self.autosave.watch(layer)
        self.navigation.suit_zoom()
        self.changed.emit()

    def _slide_for(self, annotations: Path) -> SlideView:
        """Return the only open slide, the one that the file is named after, or the user's pick."""
        assert self.current
        name = annotations.name.casefold()
        alike = [view for view in self.views if name.startswith(view.slide.name.casefold() + ".")]
        if len(self.views) == 1 or len(alike) == 1:
            return (alike or self.views)[0]
        names = [view.layer.name for view in self.views]
        question = "Which slide do these annotations belong to?"
        start = self.views.index(self.current)
        answer, given = QInputDialog.getItem(None, annotations.name, question, names, start, False)
        return self.views[names.index(answer)] if given else self.current

    def _on_removed(self, event: Any) -> None:
        self.autosave.forget(event.value)
        for view in list(self.views):
            view.forget(event.value)
            if view.layer is event.value:
                self.views.remove(view)
                view.close()
                self.autosave.close(view)
                if view is self.current:
                    self.bring_to_front(self.views[-1] if self.views else None)
        self.changed.emit()

    def _on_visibility(self, event: Any) -> None:
        layer = event.source
        if layer.visible and not self._switching:
            owner = next((view for view in self.views if view.owns(layer)), self.current)
            if owner is not self.current:
                self.bring_to_front(owner)

    def _on_truth_edited(self) -> None:
        self.truth_edited.emit()
