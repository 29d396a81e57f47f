"""Showing one slide of a study at a time, with all that was saved of it."""

from dataclasses import dataclass

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import Signal

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.store import load_explanations
from napari_slide2pixel.plugin.job_bar import JobBar
from napari_slide2pixel.plugin.paths import ask_for_folder
from napari_slide2pixel.plugin.session import Session
from napari_slide2pixel.plugin.shapes import annotation_layer_data
from napari_slide2pixel.plugin.slide_layer import LayerData, slide_layer_data
from napari_slide2pixel.plugin.slide_view import Result, SlideView
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.places import SlideNotFoundError, annotations_beside
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.study.saved import SavedStudy


@dataclass
class _Saved:
    slide: Slide
    result: Result | None = None
    annotations: LayerData | None = None
    fault: str = ""


class StudySlides(JobBar):
    shown = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.view: SlideView | None = None
        self.record: SlideRecord | None = None
        self._saved: _Saved | None = None
        self._outlines: Layer | None = None

    @property
    def result(self) -> Result | None:
        """The saved scores, if those are what the user sees."""
        saved = self._saved.result if self._saved else None
        return saved if saved is self._session.result else None

    def open(
        self, study: SavedStudy, record: SlideRecord, *, hidden: bool, may_ask: bool = True
    ) -> None:
        if record == self.record and (self.is_busy or (self.view and not self.view.is_closed)):
            if self.view:
                self._session.bring_to_front(self.view)
            return
        self.close_slide()
        self.record = record

        def work(progress: Progress) -> _Saved | SlideNotFoundError:
            progress("Opening", 0, 0)
            try:
                return _load(study, record)
            except SlideNotFoundError as error:
                return error

        def show(saved: _Saved | SlideNotFoundError) -> None:
            if isinstance(saved, _Saved):
                self._show(saved, hidden)
                return
            question = f"Where is {record.name} now? Choose the folder of the slides"
            if may_ask and record.content_hash and (folder := ask_for_folder(self, question)):
                study.places.add(folder)
                self.open(study, record, hidden=hidden, may_ask=False)
            else:
                self.message.say(f"{saved.fault} Click the slide to try again.", alarm=True)

        self.start(work, show)

    def reveal(self) -> None:
        """Lay the scores and the annotations on a slide that was opened blind."""
        saved, view = self._saved, self.view
        if not (saved and view) or view.is_closed:
            return
        if saved.result and view.result is None and not view.is_scoring:
            self._session.set_result(view, saved.result)
        # Outlines that the user edited earlier have come back by themselves.
        if saved.annotations and not any(map(view.owns, self._session.loaded_shapes())):
            self._outlines = Layer.create(*saved.annotations)
            self._session.add_annotations(self._outlines, view)
            self._outlines.events.data.connect(self._keep_outlines)
            self._outlines.events.features.connect(self._keep_outlines)
            self._session.viewer.layers.selection.active = view.layer
        saved.annotations = None

    def close_slide(self) -> None:
        self.discard()
        layers = self._session.viewer.layers
        if self.view and not self.view.is_closed:
            self.view.remove(*self.view.overlays)
        for layer in (self._outlines, self.view.layer if self.view else None):
            if layer is not None and layer in layers:
                layers.remove(layer)
        self.view = self.record = self._saved = self._outlines = None

    def _show(self, saved: _Saved, hidden: bool) -> None:
        viewer = self._session.viewer
        layer = viewer.add_layer(Layer.create(*slide_layer_data(saved.slide)))
        self.view, self._saved = self._session.current, saved
        viewer.fit_to_view(layers=[layer])
        if hidden:  # outlines that were edited earlier
            for shapes in self._session.loaded_shapes():
                shapes.visible = False
        else:
            self.reveal()
        self.message.say(saved.fault, alarm=True)
        self.shown.emit()

    def _keep_outlines(self) -> None:
        self._outlines = None


def _load(study: SavedStudy, record: SlideRecord) -> _Saved:
    saved = _Saved(slide := study.places.open(record))
    np.asarray(slide.pyramid[-1])  # a flat file's overview is slow to make, once
    if record.logit is not None:
        store = study.results.explanations(record)
        scores, dismissed = study.results.scores(record.name), study.review.dismissed(record)
        saved.result = Result(
            slide,
            study.model_folder,
            study.card,
            scores,
            load_explanations(store),
            dismissed,
            store,
        )
    try:
        if path := annotations_beside(slide.path, record):
            saved.annotations = annotation_layer_data(path, slide)
    except Slide2PixelError as error:
        saved.fault = str(error)
    return saved
