"""Saving Shapes layers as they are edited, and bringing them back with their slide."""

import html
import queue
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from napari.layers import Layer, Shapes
from napari.utils.notifications import show_warning
from psygnal import Signal
from qtpy.QtCore import QCoreApplication, QTimer
from superqt.utils import qdebounced

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.plugin.canvas.placement import layer_to_slide
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.shapes import (
    CLASS_FEATURE,
    annotations_of,
    drawing_layer_data,
    source_of,
)
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.canvas.views import SlideViews
from napari_slide2pixel.plugin.state.preferences import data_folder
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.review.drawings import Drawing, Drawings, Label, provisional_key
from napari_slide2pixel.review.sightings import reader_key
from napari_slide2pixel.slides.slide import Slide

_UNFINISHED = ("adding", "changing", "removing")


@dataclass
class _Kept:
    """What is on disk of one layer."""

    fingerprint: object
    view: SlideView | None = None
    label: Label | None = None
    owner: str = ""
    """The key of the reader under whom it is saved."""


class Autosave:
    """Saves every Shapes layer on a slide under its reader's name, and lays it back on later."""

    fault_changed = Signal(str)
    """With the new `fault`, which is empty once all is saved again."""

    def __init__(self, views: SlideViews, session: Session) -> None:
        self._views, self._session = views, session
        self.fault = ""
        """Why outlines could not be saved or brought back."""
        self._kept: dict[Shapes, _Kept] = {}
        self._edited: set[Shapes] = set()
        self._hashing: dict[SlideView, queue.SimpleQueue[str]] = {}
        self._provisional: dict[SlideView, str] = {}
        self._save_soon = qdebounced(self.save, timeout=0)
        self._save_after_drag = qdebounced(self.save, timeout=300)
        self._take_hashes_soon = qdebounced(self._take_hashes, timeout=50)
        session.reading.about_to_change.connect(self.save)
        session.reading.changed.connect(self._restore_all)
        session.study_changed.connect(self._restore_all)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.save)

    def open(self, view: SlideView) -> None:
        """Hash a slide in the background. Its outlines come back when that is done."""
        self._provisional[view] = provisional_key(view.slide.path)
        answer = self._hashing[view] = queue.SimpleQueue()
        work = partial(_hash, view.slide, answer)
        threading.Thread(target=work, name="slide2pixel", daemon=True).start()
        self._take_hashes_soon()

    def watch(self, layer: Shapes) -> None:
        """Save a layer whenever it is edited, unless it only limits scoring."""
        if layer.ndim == 2 and self._views.registry.role_of(layer) is not Role.REGION:
            self._kept.setdefault(layer, _Kept(None))
            self.rebase(layer)
            for edit in (layer.events.data, layer.events.features, layer.events.affine):
                edit.connect(self._on_edit)

    def rebase(self, layer: Shapes) -> None:
        """Note that we moved a layer ourselves, which is no edit of the reader's."""
        if (kept := self._kept.get(layer)) and not kept.label:
            kept.fingerprint = _fingerprint(layer, self._views.under(layer))

    def forget(self, layer: Layer) -> None:
        """Save what is pending, as a layer or its slide is removed."""
        self.save()
        self._kept.pop(layer, None)
        self._edited.discard(layer)

    def save(self) -> None:
        """Write the layers that have been edited since they were last saved."""
        for layer in list(self._edited):
            kept, view = self._kept[layer], self._views.under(layer)
            if not view:
                continue
            with self._faults_shown(f"Your outlines on {view.slide.name} are NOT saved."):
                if (fingerprint := _fingerprint(layer, view)) != kept.fingerprint:
                    self._write(layer, kept, view)
                    kept.fingerprint = fingerprint
                self._edited.remove(layer)
                if not self._edited:
                    self._set_fault("")

    def restore(self, view: SlideView) -> None:
        """Lay on a slide the saved outlines that the reader may see, and take the others off."""
        reading, layers = self._session.reading, self._views.layers
        only_own = reading.hides_others_outlines(in_study=view.state.study is not None)
        active = layers.selection.active
        stores, key = self._stores(view), self._key(view)
        with self._faults_shown(f"Your outlines on {view.slide.name} cannot be filed."):
            for store in stores:
                store.claim(reading.reader)
            if view.state.study:
                stores[0].take_in(stores[1], key, reading.reader)
        drawings = [drawing for store in stores for drawing in store.of(key)]
        for kept in self._kept.values():
            if kept.view is view and kept.owner == reader_key(""):
                kept.owner = reader_key(reading.reader)
        for layer in self._saved_on(view):
            if only_own and self._kept[layer].owner != reader_key(reading.reader):
                layers.remove(layer)
        # The reader's own come last, so that they are on top and are what Metrics compares.
        for drawing in sorted(drawings, key=lambda each: each.is_by(reading.reader)):
            if drawing.is_by(reading.reader) or not only_own:
                with self._faults_shown(f"Outlines on {view.slide.name} cannot be shown."):
                    self._show(drawing, view)
        if active in layers:
            layers.selection.active = active

    def is_edited(self, layer: Layer) -> bool:
        return layer in self._edited or bool(layer in self._kept and self._kept[layer].label)

    def has_copy_of(self, file_name: str, view: SlideView) -> bool:
        """Tell whether an annotation file, or the reader's edited copy of it, lies on a slide."""
        for layer, kept in self._kept.items():
            is_own = not kept.label or kept.owner == reader_key(self._session.reading.reader)
            if view.owns(layer) and is_own and _origin(layer, kept) == file_name:
                return True
        return False

    def close(self, view: SlideView) -> None:
        """Remove a closed slide's saved layers, which come back with it."""

        def remove() -> None:
            for layer in self._saved_on(view):
                self._views.layers.remove(layer)

        if self._saved_on(view):
            QTimer.singleShot(0, remove)  # napari may be going through the layers itself

    def take_over(self, layer: Shapes, view: SlideView) -> None:
        """Note that a layer now lies on a slide that was opened again."""
        if (kept := self._kept.get(layer)) and kept.label:
            kept.view = view
        if layer not in self._edited:
            self.rebase(layer)

    def _restore_all(self) -> None:
        for view in self._views:
            self.restore(view)

    def _on_edit(self, event: Any) -> None:
        if event.source in self._kept and str(getattr(event, "action", "")) not in _UNFINISHED:
            self._edited.add(event.source)
            if event.type == "affine":  # a drag sends many
                self._save_after_drag()
            else:
                self._save_soon()

    def _write(self, layer: Shapes, kept: _Kept, view: SlideView) -> None:
        reader = self._session.reading.reader
        label = Label(reader=reader, name=layer.name, origin=_origin(layer, kept))
        if kept.label and kept.owner == reader_key(reader):  # another's is copied, never replaced
            label = label.model_copy(update={"id": kept.label.id})
        regions = annotations_of(layer, view.layer).regions
        self._stores(view)[0].save(self._key(view), label, regions)
        kept.view, kept.label, kept.owner = view, label, reader_key(reader)

    def _show(self, drawing: Drawing, view: SlideView) -> None:
        label = drawing.label
        shown = (kept.label for kept in self._kept.values() if kept.view is view)
        if any(each and each.id == label.id for each in shown):
            return
        is_own, regions = drawing.is_by(self._session.reading.reader), drawing.regions()
        if regions or (is_own and label.origin):  # an emptied copy still stands for its file
            name = label.name if is_own else f"{label.name} ({label.reader or 'no name'})"
            layer = Layer.create(*drawing_layer_data(drawing.path, regions, name))
            self._views.add_shapes(layer, view)
            self._kept[layer] = _Kept(
                _fingerprint(layer, view), view, label, drawing.path.parent.name
            )

    def _take_hashes(self) -> None:
        for view in [view for view, answer in self._hashing.items() if not answer.empty()]:
            view.state.content_hash = self._hashing.pop(view).get() or view.state.content_hash
            self._session.find_in_study(view.state)
            if view.state.content_hash:
                provisional = self._provisional.pop(view)
                with self._faults_shown(f"Your outlines on {view.slide.name} cannot be filed."):
                    Drawings(data_folder()).rekey(provisional, view.state.content_hash)
            if not view.state.is_closed:
                self.restore(view)
        if self._hashing:
            self._take_hashes_soon()

    def _key(self, view: SlideView) -> str:
        return view.state.content_hash or self._provisional[view]

    def _stores(self, view: SlideView) -> list[Drawings]:
        """Return where a slide's outlines may be. New ones go to the first."""
        own = Drawings(data_folder())
        return [Drawings(view.state.study.results.path), own] if view.state.study else [own]

    def _saved_on(self, view: SlideView) -> list[Shapes]:
        here = (layer for layer, kept in self._kept.items() if kept.view is view)
        return [layer for layer in here if view.owns(layer) and layer not in self._edited]

    @contextmanager
    def _faults_shown(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Slide2PixelError as error:
            if not self.fault.startswith(consequence):
                show_warning(html.escape(f"{consequence} {error}"))
            self._set_fault(f"{consequence} {error}")

    def _set_fault(self, fault: str) -> None:
        if fault != self.fault:
            self.fault = fault
            self.fault_changed.emit(fault)


def _hash(slide: Slide, answer: queue.SimpleQueue[str]) -> None:
    try:
        answer.put(slide.content_hash)
    except (OSError, Slide2PixelError):
        answer.put("")  # the provisional key serves on


def _origin(layer: Shapes, kept: _Kept) -> str:
    if kept.label:
        return kept.label.origin
    source = source_of(layer)
    return source.path.name if source else ""


def _fingerprint(layer: Shapes, view: SlideView | None) -> object:
    placed = layer_to_slide(layer, view.layer if view else layer)
    return (
        [zlib.crc32(vertices.tobytes()) for vertices in layer.data],
        list(map(str, layer.features.get(CLASS_FEATURE, ()))),
        [part.tolist() for part in placed],
    )
