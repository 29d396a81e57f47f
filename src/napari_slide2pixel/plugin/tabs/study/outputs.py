"""What a reading leads to: the report, the tables, and a better model."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import QUrl, Signal
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.exports.verdicts import STATISTICS_FILE, VERDICT_TABLES, export_verdicts
from napari_slide2pixel.files.storage import write_table
from napari_slide2pixel.files.tables import TABLE_SUFFIXES
from napari_slide2pixel.plugin.qt.controls import Text, button, stack
from napari_slide2pixel.plugin.qt.dialogs import ask_for_file, ask_for_folder, unused
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.reports.study import report_study
from napari_slide2pixel.reports.training import (
    improvement_summary,
    report_training,
    training_warnings,
)
from napari_slide2pixel.review.tables import statistics_table
from napari_slide2pixel.runs.improving import Forerunner
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.training.records import TrainingMetrics


class StudyOutputs(QWidget):
    """The buttons for the report, the tables and "Improve the model", with what they have to say.

    Args:
        catch_up: Saves what the reader has drawn, and reads the verdicts again.
    """

    rescoring_asked = Signal(object, object)
    """With the study, and the folder of the model that was made from its corrections."""

    def __init__(self, catch_up: Callable[[], None]) -> None:
        super().__init__()
        self._catch_up, self.job, self.training = catch_up, JobBar(), JobBar(can_pause=True)
        self._study: SavedStudy | None = None
        self._improved: tuple[SavedStudy, Path] | None = None
        self.report_button = button("Report", "Write report.html, and open it.", self._report)
        self.export_button = button(
            "Export tables…",
            "Save incidence, tests, a workbook and a training manifest.",
            self._export,
        )
        self.improve_button = button(
            "Improve the model",
            "Train a new model beside the old one, with your verdicts, dismissals and outlines.",
            self._improve,
        )
        self.rescore_button = button(
            "Score this study with the new model",
            "Verdicts and outlines stay. The old scores are kept in the folder named earlier.",
            self._rescore,
        )
        self.comparison, self.faults = Text(), Text()
        buttons = (self.report_button, self.export_button, self.improve_button)
        texts = (self.comparison, self.faults)
        stack(self, buttons, self.job, self.training, *texts, self.rescore_button)
        self.training.busy_changed.connect(self._refresh)
        self._has_verdicts = False
        self._refresh()

    def show_study(self, study: SavedStudy | None, *, has_verdicts: bool) -> None:
        """Follow a study, or None while the reader may not see the whole of it."""
        self._study, self._has_verdicts = study, has_verdicts
        if study and self._improved and self._improved[0].results.path != study.results.path:
            self._forget_improved()
        self._refresh()

    def _refresh(self) -> None:
        study = self._study
        self.report_button.setEnabled(study is not None)
        self.export_button.setEnabled(study is not None and self._has_verdicts)
        self.improve_button.setEnabled(study is not None and not self.training.is_busy)
        self.rescore_button.setVisible(self._improved is not None)

    def _report(self) -> None:
        if study := self._study:
            self._catch_up()
            self.job.start(
                lambda progress: report_study(study, progress=progress), _open_in_browser
            )

    def _export(self) -> None:
        study = self._study
        if study and (folder := ask_for_folder(self, "Save the tables in", study.results.path)):
            tests, *tables = (unused(folder / name) for name in (STATISTICS_FILE, *VERDICT_TABLES))
            self._catch_up()

            def work(progress: Progress) -> None:
                write_table(tests, found := statistics_table(study.review))
                export_verdicts(study.review, study.places, found, progress, *tables)

            names = ", ".join(path.name for path in (*tables, tests))
            self.job.start(work, lambda _: self.job.message.say(f"Saved in {folder}: {names}"))

    def _improve(self) -> None:
        if not (study := self._study):
            return
        self._catch_up()
        old = Forerunner(study)
        if not old.card:
            self.faults.warn("Only a model that was trained with Slide2Pixel can be improved.")
            return
        what = "manifest that the model was trained from"
        if not (manifest := old.manifest or ask_for_file(self, what, TABLE_SUFFIXES, None)):
            return
        out = old.place_for_new()

        def work(progress: Progress) -> TrainingMetrics:
            progress("Loading the network", 0, 0)
            from napari_slide2pixel.runs.train import train_model

            return train_model(
                manifest,
                out,
                corrections=study,
                progress=progress,
                add_files=lambda folder: report_training(folder, out.name),
            )

        def show(metrics: TrainingMetrics) -> None:
            lines = [line for own in metrics.by_lesion() for line in improvement_summary(own)]
            self.comparison.say("\n".join([*lines, f"The new model is in {out}."]))
            self.faults.warn("\n".join(training_warnings(metrics)[:10]))
            self._improved = study, out
            self._refresh()

        self._forget_improved()
        self.training.start(work, show)

    def _rescore(self) -> None:
        if self._improved:
            self.rescoring_asked.emit(*self._improved)
            self._forget_improved()

    def _forget_improved(self) -> None:
        self._improved = None
        self.comparison.say("")
        self.faults.say("")
        self._refresh()


def _open_in_browser(page: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(page)))
