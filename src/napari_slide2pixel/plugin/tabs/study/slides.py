"""Showing one slide of a study at a time, with all that was saved of it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.store import load_explanations
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.canvas.layer_data import LayerData
from napari_slide2pixel.plugin.canvas.shapes import annotation_layer_data, place_on
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.qt.dialogs import ask_for_folder
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.result import Result, together
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.calls import Controls
from napari_slide2pixel.results.places import SlideNotFoundError, annotations_beside
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.slides.slide import Slide


@dataclass
class _Saved:
    """All that a results folder holds of one slide, read off the GUI thread."""

    slide: Slide
    result: Result | None = None
    annotations: tuple[Path, LayerData] | None = None
    fault: str = ""


class StudySlides(QObject):
    """Opens a study's chosen slide and closes the one before. `job` shows the progress."""

    shown = Signal()

    def __init__(self, canvas: Canvas, parent: QObject) -> None:
        super().__init__(parent)
        self._canvas, self.job = canvas, JobBar()
        self.view: SlideView | None = None
        self.record: SlideRecord | None = None
        self._saved: _Saved | None = None
        self._outlines: Layer | None = None
        self._was_open = False
        self._earlier: Result | None = None
        """What the slide showed, if the user had opened it before the table did."""
        listen(self.job.clear_message, canvas.session.current_changed)

    @property
    def result(self) -> Result | None:
        """The saved scores, if those are what the user sees."""
        shown = self._canvas.session.result
        return shown if self._is_saved(shown) else None

    def _is_saved(self, result: Result | None) -> bool:
        saved = self._saved.result if self._saved else None
        return saved is not None and result in saved.by_lesion.values()

    def open(
        self,
        study: SavedStudy,
        record: SlideRecord,
        controls: Controls | None,
        *,
        hidden: bool,
        may_ask: bool = True,
    ) -> None:
        if (
            self.record
            and record == self.record.for_lesion(study.results.lesion)
            and (self.job.is_busy or (self.view and not self.view.state.is_closed))
        ):
            if self.view:
                self._canvas.bring_to_front(self.view)
            return
        self.close_slide()
        self.record = record

        def work(progress: Progress) -> _Saved | SlideNotFoundError:
            progress("Opening", 0, 0)
            try:
                return _load(study, record, controls)
            except SlideNotFoundError as error:
                return error

        def show(saved: _Saved | SlideNotFoundError) -> None:
            if isinstance(saved, _Saved):
                self._show(study, record, saved, hidden)
                return
            question = f"Where is {record.name} now? Choose the folder of the slides"
            if may_ask and record.content_hash and (folder := ask_for_folder(self.job, question)):
                study.places.add(folder)
                self.open(study, record, controls, hidden=hidden, may_ask=False)
            else:
                self.job.message.say(f"{saved} Click the slide to try again.", alarm=True)

        self.job.start(work, show)

    def reveal(self) -> None:
        """Lay the scores and the annotations on a slide that was opened blind."""
        saved, view = self._saved, self.view
        if not (saved and view) or view.state.is_closed:
            return
        if saved.result and view.state.result is None and not view.state.is_scoring:
            view.state.set_result(saved.result)
        if saved.annotations:
            file, layer_data = saved.annotations
            if not self._canvas.autosave.has_copy_of(file.name, view):
                self._outlines = Layer.create(*layer_data)
                place_on(self._outlines, view.slide)  # the cropping may have been changed since
                self._canvas.views.add_shapes(self._outlines, view)
                self._canvas.viewer.layers.selection.active = view.layer
        saved.annotations = None

    def close_slide(self) -> None:
        """Close the slide. One that the user had opened goes back to how it was."""
        self.job.discard()
        self._canvas.autosave.save()
        if self.view:
            # Outside a batch, napari collects garbage after each layer: a fifth of a second.
            with self._canvas.viewer.layers.batched_update():
                self._take_away(self.view)
        self.view = self.record = self._saved = self._outlines = self._earlier = None

    def _take_away(self, view: SlideView) -> None:
        layers, outlines = self._canvas.viewer.layers, self._outlines
        if outlines in layers and not self._canvas.autosave.is_edited(outlines):
            layers.remove(outlines)
        if not view.state.is_closed:
            if not self._was_open:
                view.remove(*view.overlays)
                layers.remove(view.layer)
            elif (
                self._saved
                and (view.state.result is None or self._is_saved(view.state.result))
                and not view.state.is_scoring
            ):
                view.state.set_result(self._earlier)

    def _show(self, study: SavedStudy, record: SlideRecord, saved: _Saved, hidden: bool) -> None:
        views, slide = self._canvas.views, saved.slide
        view = views.at(slide.path)
        if view and view.state.content_hash not in (
            "",
            slide.content_hash,
        ):  # the file was replaced
            self._canvas.viewer.layers.remove(view.layer)
        self._was_open = views.at(slide.path) is not None
        view = self._canvas.show_slide(slide)
        view.state.content_hash = slide.content_hash
        view.state.join_study(study, record.name)
        self.view, self._saved, self._earlier = view, saved, view.state.result
        if self._was_open and not view.state.is_scoring:
            view.state.replace_slide(slide)
            view.state.set_cropped(slide.cropped)
            view.state.set_result(None)
            self._canvas.look_at(view)
        if hidden:  # annotation files that were opened earlier
            for shapes in views.loaded_shapes():
                shapes.visible = self._canvas.autosave.is_edited(shapes)
        self._canvas.autosave.restore(view)
        if not hidden:
            self.reveal()
        self.job.message.warn(saved.fault)
        self.shown.emit()


def _load(study: SavedStudy, record: SlideRecord, controls: Controls | None) -> _Saved:
    saved = _Saved(slide := study.places.open(record))
    _ = slide.content_hash  # read here, so that the window never has to
    np.asarray(slide.pyramid[-1])  # slow to make, once
    results = []
    for own in study.by_lesion() if record.logit is not None else ():
        beside = controls if own is study else own.review.controls_of(record.name)
        results.append(_result(own, record, slide, beside))
    saved.result = together(results) if results else None
    try:
        if path := annotations_beside(slide.path, record):
            saved.annotations = path, annotation_layer_data(path, slide)
    except Slide2PixelError as error:
        saved.fault = str(error)
    return saved


def _result(
    study: SavedStudy, record: SlideRecord, slide: Slide, controls: Controls | None
) -> Result:
    store = study.results.explanations(record)
    return Result(
        slide,
        study.model_folder,
        study.card,
        study.results.scores(record.name),
        explanations=load_explanations(store).values(),
        dismissed=study.review.dismissed(record),
        store=store,
        controls=controls,
    )
