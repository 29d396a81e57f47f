"""The whole slide: the model's outlines against the annotations."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.annotations.truth import Truth
from napari_slide2pixel.evaluating.whole_slide import SlideAgreement, compare_outlines
from napari_slide2pixel.plugin.qt.controls import Text, stack
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.results.amounts import area_text


class SlideComparison(QWidget):
    """The figures of the whole slide, in words. With no outlines it gives the annotated area."""

    measured = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.heading, self.text, self.job = Text("Whole slide", heading=True), Text(), JobBar()
        stack(self, self.heading, self.text, self.job)
        self.agreement: SlideAgreement | None = None
        """What is shown, if that is a comparison with a model's outlines."""
        self._truth: tuple[Truth, str] | None = None
        listen(self._measure, session.dismissals_changed)
        self.hide()

    def compare_with(self, truth: tuple[Truth, str] | None) -> None:
        """Take a truth and its class."""
        self._truth = truth
        self._measure()

    def _measure(self) -> None:
        self.job.discard()
        self.text.say("")
        self.agreement = None
        self.measured.emit()
        state, result = self._session.current, self._session.result
        self.hide()
        if not (state and self._truth and state.slide.mpp):
            return
        (annotations, class_name), slide = self._truth, result.slide if result else state.slide
        outlined = result.standing if result and result.has_cells else None
        if not isinstance(annotations, Annotations):
            self.setVisible(outlined is not None)
            self.text.say("To compare with the model's outlines, choose a Shapes layer, or draw.")
            return

        def show(agreement: SlideAgreement) -> None:
            if outlined:
                self.agreement = agreement
                self.text.say("\n".join(agreement.sentences()))
            else:
                area = area_text(agreement.annotated_mm2)
                self.text.say(f"The annotated area is {area} mm².")
            self.measured.emit()

        self.show()
        self.job.start(
            lambda progress: compare_outlines(
                outlined.outlines if outlined else Annotations([]),
                annotations,
                slide,
                classes=class_name,
            ),
            show,
            slide=state,
        )
