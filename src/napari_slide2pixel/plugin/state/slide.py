"""What is known of one open slide."""

from psygnal import Signal

from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.results.foci import Focus
from napari_slide2pixel.review.verdicts import Review
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.segmenting.segmentation import Segmentation
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.coverage import Patch


class SlideState:
    """One open slide, with its result and its selected tile. Its layers are a `SlideView`'s.

    Attributes:
        content_hash: Empty until it has been worked out, in the background.
        study: The study that the slide belongs to, where it is called `name_in_study`.
        focus: The selected focus of a cell model. It may be a dismissed one.
        patch: The unexamined patch that the user has gone to.
        has_visited: Whether the user has gone to a tile yet, or still sees the whole slide.
        in_view: What the user looks at. Scoring reads it from its own thread.
        prediction: A segmenter's labels for the slide.
    """

    slide_replaced = Signal()
    cropping_changed = Signal(object)
    """With this object."""
    result_changed = Signal()
    """Another result or none has come, or scoring has begun."""
    explanations_changed = Signal()
    dismissals_changed = Signal()
    selection_changed = Signal()
    prediction_changed = Signal()

    def __init__(self, slide: Slide) -> None:
        self.slide = slide
        self.content_hash = ""
        self.study: SavedStudy | None = None
        self.name_in_study = ""
        self.result: Result | None = None
        self.is_scoring = False
        self.selected: Tile | None = None
        self.focus: Focus | None = None
        self.patch: Patch | None = None
        self.has_visited = False
        self.in_view: Box | None = None
        self.prediction: Segmentation | None = None
        self.in_front = True
        self.is_closed = False
        self._lesion = ""

    @property
    def dismissable(self) -> Tile | None:
        """What a dismissal would name: the selected focus's peak, or a tile model's tile."""
        if self.result and self.result.has_cells:
            return self.focus.peak if self.focus else None
        return self.selected

    def replace_slide(self, slide: Slide) -> None:
        """Take the same file, opened with another pixel size."""
        self.slide = slide
        self.slide_replaced.emit()

    def set_cropped(self, cropped: bool) -> None:
        """Say whether QuPath crops this slide to its scanned part."""
        self.slide.cropped = cropped
        self.cropping_changed.emit(self)

    def join_study(self, study: SavedStudy, name: str) -> None:
        """Treat the slide as one of a study's, so that its outlines are saved there."""
        self.study, self.name_in_study = study, name

    @property
    def review(self) -> Review | None:
        """Its study's record of the lesion that shows, if its scores are the study's own."""
        if not (self.study and self.result and self.result.store):
            return None
        return self.study.for_lesion(self.result.card.lesion).review

    def show_lesion(self, lesion: str) -> None:
        """Show another lesion's result, now if there is one, and from now on."""
        self._lesion = lesion
        if self.result and self.result.for_lesion(lesion) is not self.result:
            self.set_result(self.result)

    def start_scoring(self) -> None:
        """Drop the result, as a new one is on its way."""
        self._replace_result(None, is_scoring=True)

    def set_result(self, result: Result | None) -> None:
        """Take a result or none, and select its top focus or tile. This ends any scoring."""
        self._replace_result(result and result.for_lesion(self._lesion), is_scoring=False)

    def select(self, tile: Tile | None, focus: Focus | None = None) -> None:
        self.selected, self.focus, self.has_visited = tile, focus, True
        self.selection_changed.emit()

    def select_patch(self, patch: Patch) -> None:
        self.patch = patch
        self.selection_changed.emit()

    def set_prediction(self, prediction: Segmentation) -> None:
        self.prediction = prediction
        self.prediction_changed.emit()

    def _replace_result(self, result: Result | None, *, is_scoring: bool) -> None:
        if self.result:
            self.result.explanations_changed.disconnect(self.explanations_changed)
            self.result.dismissals_changed.disconnect(self.dismissals_changed)
        if result:
            result.explanations_changed.connect(self.explanations_changed)
            result.dismissals_changed.connect(self.dismissals_changed)
        self.result, self.is_scoring, self.patch = result, is_scoring, None
        with self.selection_changed.paused():  # no listener may meet the old result's tile
            if result and (foci := result.standing_foci):
                self.select(foci[0].peak_tile, foci[0])
            else:
                self.select(result.top(1)[0] if result else None)
            self.has_visited = False
            self.result_changed.emit()
