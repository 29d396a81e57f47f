"""Scoring a folder or a manifest, or comparing it with its controls, in the background."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.files.tables import TABLE_SUFFIXES
from napari_slide2pixel.models.sources import read_card
from napari_slide2pixel.plugin.qt.controls import Text, button, form, stack
from napari_slide2pixel.plugin.qt.dialogs import (
    ask_for_file,
    ask_for_folder,
    folder_field,
    typed_path,
)
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.preferences import remember
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.plugin.tabs.shared.model_field import ModelField
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.runs.saved import SavedStudy


class StudyRun(QWidget):
    """The form that starts scoring a study, and the progress of that run."""

    advanced = Signal(object)
    """With the results folder, which holds more than before."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.folder_button = button(
            "Score folder…", "Score a folder's slides.", self._ask_for_folder
        )
        self.manifest_button = button(
            "Score manifest…",
            "Score the slides of a table, with their doses.",
            self._ask_for_manifest,
        )
        self.compare_button = button(
            "Compare…",
            "With no model: outline what differs from the control slides of a manifest.",
            self._ask_what_to_compare,
        )
        self._compares = False
        self.source_edit = LineEdit(label="Slides", tooltip="A folder of slides, or a manifest.")
        self.model = ModelField(session)
        self.out_edit = folder_field("Results", "A new folder, or that of a run to resume.")
        self.start_button = button("Start", "Finished slides can be read at once.", self.start)
        self.job, self.notice, self._setup = JobBar(can_pause=True), Text(), QWidget()
        self._form = form(self.source_edit, self.out_edit)
        stack(self._setup, self._form.native, self.model, self.start_button)
        stack(self, self._setup, self.job, self.notice)
        self._setup.hide()
        self._notices: list[str] = []
        self._changes: list[ResultsFolder] = []
        for field in (self.source_edit, self.out_edit):
            field.changed.connect(self._refresh, max_args=0)
        listen(self._refresh, session.model_chosen)
        self.job.ticked.connect(self._pass_on)
        self.job.busy_changed.connect(self._refresh)
        self._refresh()

    def prepare(self, source: Path, *, compares: bool = False) -> None:
        self._compares, ending = compares, "compared" if compares else "results"
        self.source_edit.value = str(source)
        self.out_edit.value = source.parent / f"{source.stem or 'study'}-{ending}"
        self.model.setVisible(not compares)
        self._setup.show()
        self._refresh()

    def start(self) -> None:
        self._start(typed_path(self.source_edit), typed_path(self.out_edit))

    def score_again(self, study: SavedStudy) -> None:
        """Score a study's slides into its own folder, with the chosen model."""
        self._compares = False
        self._start(study.slide_files(), study.results.path, study.typed_mpp)

    def _start(
        self,
        source: Path | list[Path] | None,
        out: Path | None,
        mpp: Callable[[], float | None] = lambda: None,
    ) -> None:
        folder = None if self._compares else self._session.model_folder
        class_name, notices, changes = self._session.model_class, self._notices, self._changes
        if not (source and out and (folder or self._compares)):
            return

        def work(progress: Progress) -> None:
            progress("Loading the model", 0, 0)
            from napari_slide2pixel.models.model import shared_model
            from napari_slide2pixel.reports.study import report_study
            from napari_slide2pixel.runs.compare import compare_study
            from napari_slide2pixel.runs.score import score_study

            notify, on_change = notices.append, changes.append
            if folder:
                model = shared_model(folder, read_card(folder, class_name))
                score_study(
                    source,
                    model,
                    out,
                    mpp=mpp(),
                    progress=progress,
                    notify=notify,
                    on_change=on_change,
                )
                model.encoder.rest()
            else:
                compare_study(source, out, progress=progress, notify=notify, on_change=on_change)
            report_study(out, progress=progress)

        def end(*, finished: bool) -> None:
            notices.clear()
            self._pass_on()
            self._setup.setVisible(not finished)

        if folder:
            remember(model=folder)
        self._setup.hide()
        self.job.start(work, lambda _: end(finished=True), on_failure=lambda: end(finished=False))

    def _pass_on(self) -> None:
        self.notice.say("\n".join(self._notices)[-600:])
        if count := len(self._changes):
            results = self._changes[0]
            del self._changes[:count]
            self.advanced.emit(results)

    def _ask_for_folder(self) -> None:
        if folder := ask_for_folder(self, "Choose the folder of the slides"):
            self.prepare(folder)

    def _ask_for_manifest(self) -> None:
        if manifest := ask_for_file(self, "manifest", TABLE_SUFFIXES, None):
            self.prepare(manifest)

    def _ask_what_to_compare(self) -> None:
        if manifest := ask_for_file(self, "manifest", TABLE_SUFFIXES, None):
            self.prepare(manifest, compares=True)

    def _refresh(self) -> None:
        paths = (
            typed_path(self.source_edit),
            self._compares or self._session.model_folder,
            typed_path(self.out_edit),
        )
        self.start_button.setEnabled(all(paths))
        for each in (self.folder_button, self.manifest_button, self.compare_button):
            each.setEnabled(not self.job.is_busy)
