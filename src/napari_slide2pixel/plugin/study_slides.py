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
from napari_slide2pixel.plugin.shapes import SOURCE_KEY, annotation_layer_data, place_on
from napari_slide2pixel.plugin.slide_layer import LayerData
from napari_slide2pixel.plugin.slide_view import Result, SlideView
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.places import SlideNotFoundError, annotations_beside
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.slides.slide import Slide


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
        self._was_open = False
        self._earlier: Result | None = None
        """What the slide showed, if the user had opened it before the table did."""
        session.slide_changed.connect(self.clear_message)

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
                self._show(study, record, saved, hidden)
                return
            question = f"Where is {record.name} now? Choose the folder of the slides"
            if may_ask and record.content_hash and (folder := ask_for_folder(self, question)):
                study.places.add(folder)
                self.open(study, record, hidden=hidden, may_ask=False)
            else:
                self.message.say(f"{saved} Click the slide to try again.", alarm=True)

        self.start(work, show)

    def reveal(self) -> None:
        """Lay the scores and the annotations on a slide that was opened blind."""
        saved, view = self._saved, self.view
        if not (saved and view) or view.is_closed:
            return
        if saved.result and view.result is None and not view.is_scoring:
            self._session.set_result(view, saved.result)
        if saved.annotations:
            source = saved.annotations[1]["metadata"][SOURCE_KEY]
            if not self._session.autosave.has_copy_of(source.path.name, view):
                self._outlines = Layer.create(*saved.annotations)
                place_on(self._outlines, view.slide)  # the cropping may have been changed since
                self._session.add_annotations(self._outlines, view)
                self._session.viewer.layers.selection.active = view.layer
        saved.annotations = None

    def close_slide(self) -> None:
        """Close the slide. One that the user had opened goes back to how it was."""
        self.discard()
        session, view, outlines = self._session, self.view, self._outlines
        layers = session.viewer.layers
        session.autosave.save()
        if outlines in layers and not session.autosave.is_edited(outlines):
            layers.remove(outlines)
        if view and not view.is_closed:
            if not self._was_open:
                view.remove(*view.overlays)
                layers.remove(view.layer)
            elif self._saved and view.result in (None, self._saved.result) and not view.is_scoring:
                session.set_result(view, self._earlier)
        self.view = self.record = self._saved = self._outlines = self._earlier = None

    def _show(self, study: SavedStudy, record: SlideRecord, saved: _Saved, hidden: bool) -> None:
        session, slide = self._session, saved.slide
        view = session.view_at(slide.path)
        if view and view.content_hash not in ("", slide.content_hash):  # the file was replaced
            session.viewer.layers.remove(view.layer)
        self._was_open = session.view_at(slide.path) is not None
        view = session.show_slide(slide)
        view.content_hash, view.study, view.name_in_study = slide.content_hash, study, record.name
        self.view, self._saved, self._earlier = view, saved, view.result
        if self._was_open and not view.is_scoring:
            view.replace_slide(slide)
            session.set_cropped(view, slide.cropped)
            session.set_result(view, None)
            session.look_at(view)
        if hidden:  # annotation files that were opened earlier
            for shapes in session.loaded_shapes():
                shapes.visible = session.autosave.is_edited(shapes)
        session.autosave.restore(view)
        if not hidden:
            self.reveal()
        self.message.warn(saved.fault)
        self.shown.emit()


def _load(study: SavedStudy, record: SlideRecord) -> _Saved:
    saved = _Saved(slide := study.places.open(record))
    _ = slide.content_hash  # read here, so that the window never has to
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
