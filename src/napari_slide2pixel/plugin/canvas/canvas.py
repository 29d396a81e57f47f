"""Keeping a viewer's layers and the session in step."""

import html
import inspect
import weakref
from pathlib import Path
from typing import Any, ClassVar

from napari import Viewer
from napari.layers import Labels, Layer, Shapes
from napari.utils.notifications import show_warning
from psygnal import Signal
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QInputDialog

from napari_slide2pixel.annotations.read import other_slide_note
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.plugin.canvas.autosave import Autosave
from napari_slide2pixel.plugin.canvas.beside import Beside
from napari_slide2pixel.plugin.canvas.keys import Keys
from napari_slide2pixel.plugin.canvas.layer_data import (
    forget_seen_pixels,
    handed_over,
    slide_layer_data,
)
from napari_slide2pixel.plugin.canvas.navigation import Navigation
from napari_slide2pixel.plugin.canvas.opacity import OverlayOpacity
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.shapes import annotations_of, place_on, source_of
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.canvas.views import SlideViews
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.reports.colours import ANNOTATION_COLOUR
from napari_slide2pixel.slides.slide import Slide


class Canvas:
    """Our side of one napari viewer. It adopts the layers that arrive, and owns the session.

    Attributes:
        session: What is open and chosen.
        views: The layers of each open slide.
        navigation: The pointer and the camera.
        opacity: Hides, dims and fades the overlays.
        beside: The pane for a second slide.
        autosave: Saves what the reader draws.
        keys: The keys that the tabs borrow.
    """

    layers_changed = Signal()
    """A Shapes or Labels layer has come or found its slide, or any layer has gone."""
    truth_edited = Signal()
    """A Shapes or Labels layer has been drawn in, moved or renamed."""
    drawing_started = Signal()
    """The user has been handed a lasso or a brush."""

    _canvases: ClassVar[weakref.WeakKeyDictionary[Viewer, "Canvas"]] = weakref.WeakKeyDictionary()

    @classmethod
    def of(cls, viewer: Viewer) -> "Canvas":
        """Return a viewer's canvas, which is made on first use."""
        viewer = inspect.unwrap(viewer)  # widgets get a proxy, on whose layers `is` fails
        if viewer not in cls._canvases:
            cls._canvases[viewer] = cls(viewer)
        return cls._canvases[viewer]

    @classmethod
    def all(cls) -> list["Canvas"]:
        """Return the canvases of all viewers."""
        return list(cls._canvases.values())

    def __init__(self, viewer: Viewer) -> None:
        self.viewer: Viewer = weakref.proxy(viewer)
        self.session = session = Session()
        self.views = SlideViews(viewer.layers, session)
        session.current_changed.connect(self._show_front)
        session.cropping_changed.connect(self._follow_cropping)
        self.autosave = Autosave(self.views, session)
        self.navigation = Navigation(self.viewer, self.views, session)
        self.opacity = OverlayOpacity(self.viewer, self.views, session, self.navigation)
        self.beside = Beside(self.viewer, self.navigation)
        self.keys = Keys(self.viewer)
        for signal in (session.current_changed, session.result_changed, session.study_changed):
            signal.connect(self.keys.update)
        self._switching = False
        self._had_scale_bar: bool | None = None
        """The user's own choice, kept while a slide is open."""
        self._undone = weakref.WeakKeyDictionary[Layer, int]()
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._on_removed)
        for layer in list(viewer.layers):
            self._adopt(layer)

    @property
    def current(self) -> SlideView | None:
        """The view of the slide in front."""
        return self.views.current

    def show_slide(self, slide: Slide) -> SlideView:
        """Bring a slide into view. It is added only if it is not open already."""
        if view := self.views.at(slide.path):
            self.look_at(view)
            return view
        self.viewer.add_layer(Layer.create(*slide_layer_data(slide)))
        return list(self.views)[-1]

    def look_at(self, view: SlideView) -> None:
        """Bring a slide to the front, and fit it to the window."""
        self.bring_to_front(view)
        self.viewer.fit_to_view(layers=[view.layer])

    def bring_to_front(self, view: SlideView) -> None:
        """Show a slide, even if the user has hidden its layer, and hide the others."""
        self.session.bring_to_front(view.state)
        self._show_front()

    def start_drawing(self, view: SlideView, name: str, role: Role) -> Shapes:
        """Add an empty Shapes layer on a slide, with the lasso in hand."""
        layer = Shapes(name=name, ndim=2, units=view.layer.units)
        self.views.add_shapes(layer, view, role)
        layer.current_face_color, layer.current_edge_color = "transparent", ANNOTATION_COLOUR
        self.hand_tool(layer, "add_polygon_lasso")
        return layer

    def hand_tool(self, layer: Layer, mode: str) -> None:
        """Let the user draw in a layer, and see what is drawn."""
        self.viewer.layers.selection.active = layer
        layer.mode = mode
        self.session.set_hides_overlays(False)
        self.drawing_started.emit()

    def _show_front(self) -> None:
        self._switching = True
        # The front one comes last, when the others have given up the short layer names.
        for view in sorted(self.views, key=lambda view: view.state.in_front):
            view.follow_front()
        self._switching = False
        scale_bar = self.viewer.canvas.overlays.scale_bar
        if front := self.session.current:
            if self._had_scale_bar is None:
                self._had_scale_bar = scale_bar.visible
            scale_bar.visible = bool(front.slide.mpp)
        elif self._had_scale_bar is not None:
            scale_bar.visible, self._had_scale_bar = self._had_scale_bar, None
        self.navigation.suit_zoom()

    def _follow_cropping(self, state: SlideState) -> None:
        """Move a slide's layers from QuPath to where its cropping now puts them."""
        self.autosave.save()
        views = [view for view in self.views if view.state is state]
        for layer in self.viewer.layers:
            source = source_of(layer)
            if source and source.frame == "qupath" and any(view.owns(layer) for view in views):
                place_on(layer, state.slide)
                self.autosave.rebase(layer)

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)
        self.opacity.update()
        if handed_over(event.value, Slide):
            self.viewer.fit_to_view(layers=[event.value])

    def _adopt(self, layer: Layer) -> None:
        layer.events.visible.connect(self._on_visibility)
        if slide := handed_over(layer, Slide):
            self._adopt_slide(layer, slide)
        elif isinstance(layer, Shapes):
            self._adopt_shapes(layer)
        elif isinstance(layer, Labels) and not self.views.registry.role_of(layer):
            self._adopt_labels(layer)

    def _adopt_slide(self, layer: Layer, slide: Slide) -> None:
        view = self.views.add(layer, SlideState(slide))
        self.autosave.open(view)
        self.session.open(view.state)
        for shapes in self.views.shapes_here():
            awaited_it = source_of(shapes) or self.views.registry.slide_of(shapes)
            if awaited_it and not any(other.owns(shapes) for other in self.views):
                shapes.visible = True
                self._bind(shapes, view)
                self._announce_layers()
                # napari is still adding the slide; only then can anything be put above it.
                QTimer.singleShot(0, lambda shapes=shapes: view.raise_layer(shapes))

    def _adopt_shapes(self, layer: Shapes) -> None:
        events = layer.events
        for edit in (events.data, events.features, events.scale, events.translate, events.affine):
            edit.connect(self._on_truth_edited)
        events.name.connect(self._on_truth_edited)
        if (front := self.current) and not self.views.registry.slide_of(layer):
            if source := source_of(layer):
                view = self._slide_for(source.path, front)
                self._bind(layer, view)
                self.bring_to_front(view)
            elif not layer.nshapes and layer.ndim == 2:
                # A new layer inherits the active one's transform, which may be the tile grid's.
                self._bind(layer, front)
        self.autosave.watch(layer)
        self._announce_layers()

    def _adopt_labels(self, layer: Labels) -> None:
        events = layer.events
        for edit in (events.paint, events.data, events.scale, events.translate, events.affine):
            edit.connect(self._on_truth_edited)
        events.set_data.connect(self._on_redrawn)
        if self.current and not self.views.registry.slide_of(layer):
            self.views.registry.register(layer, self.current.slide.path)
        self._announce_layers()

    def _bind(self, layer: Shapes, view: SlideView) -> None:
        """Lay a Shapes layer on a slide, and warn of a file that seems to be another slide's."""
        registry = self.views.registry
        new_file = None if registry.slide_of(layer) else source_of(layer)
        if new_file:
            try:
                place_on(layer, view.slide)
            except Slide2PixelError as error:  # the layer waits for the right slide
                layer.visible = False
                show_warning(html.escape(str(error)))
                return
        registry.register(layer, view.slide.path, Role.ANNOTATIONS if new_file else None)
        view.attach(layer)
        self.autosave.take_over(layer, view)
        if new_file:
            strays = annotations_of(layer, view.layer).stray_note(view.slide.bounds)
            for note in filter(None, (other_slide_note(new_file.path, view.slide), strays)):
                show_warning(html.escape(note))

    def _slide_for(self, annotations: Path, front: SlideView) -> SlideView:
        """Return the only open slide, the one that the file is named after, or the user's pick."""
        views, name = list(self.views), annotations.name.casefold()
        alike = [view for view in views if name.startswith(view.slide.name.casefold() + ".")]
        if len(views) == 1 or len(alike) == 1:
            return (alike or views)[0]
        names, start = [view.layer.name for view in views], views.index(front)
        question = "Which slide do these annotations belong to?"
        answer, given = QInputDialog.getItem(None, annotations.name, question, names, start, False)
        return views[names.index(answer)] if given else front

    def _on_removed(self, event: Any) -> None:
        self.autosave.forget(event.value)
        self.opacity.release(event.value)
        for view in self.views:
            view.forget(event.value)
            if view.layer is event.value:
                self.views.remove(view)
                self.autosave.close(view)
                self.session.close(view.state)
                forget_seen_pixels()
        self.layers_changed.emit()

    def _announce_layers(self) -> None:
        self.navigation.suit_zoom()
        self.layers_changed.emit()

    def _on_visibility(self, event: Any) -> None:
        """Bring a slide to the front when the user shows one of its layers."""
        layer = event.source
        if layer.visible and not self._switching:
            owner = next((view for view in self.views if view.owns(layer)), None)
            if owner and owner is not self.current:
                self.bring_to_front(owner)

    def _on_redrawn(self, event: Any) -> None:
        """Notice an undo or a redo in a Labels layer.

        This is our one use of a private part of napari. Undo has no event of its own, and the
        redraw that it causes is like that of any pan; only the history tells them apart.
        """
        undone = len(getattr(event.source, "_redo_history", ()))
        if undone != self._undone.get(event.source, 0):
            self._undone[event.source] = undone
            self._on_truth_edited()

    def _on_truth_edited(self) -> None:
        self.truth_edited.emit()
