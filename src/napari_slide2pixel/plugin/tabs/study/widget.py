"""Read a study: its ranked slides, its dose response, and a verdict on each slide."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from magicgui.widgets import LineEdit
from napari import Viewer
from qtpy.QtCore import Qt, QTimer, QUrl
from qtpy.QtGui import QDesktopServices, QKeySequence, QShortcut
from qtpy.QtWidgets import QCheckBox, QLineEdit, QTabWidget, QWidget

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.exports.verdicts import VERDICT_TABLES, export_verdicts
from napari_slide2pixel.models.sources import is_zoo_model
from napari_slide2pixel.plugin.qt.controls import Text, button, form, stack
from napari_slide2pixel.plugin.qt.dialogs import ask_for_folder, unused
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.plugin.tabs.shared.dismissing import dismissal_label
from napari_slide2pixel.plugin.tabs.shared.tab import Tab
from napari_slide2pixel.plugin.tabs.study.dose_panel import DosePanel
from napari_slide2pixel.plugin.tabs.study.run import StudyRun
from napari_slide2pixel.plugin.tabs.study.slides import StudySlides
from napari_slide2pixel.plugin.tabs.study.table import StudyTable
from napari_slide2pixel.plugin.tabs.study.verdict_panel import VerdictPanel
from napari_slide2pixel.reports.study import report_study
from napari_slide2pixel.results.amounts import area_text
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.review.blind import Blinding
from napari_slide2pixel.review.verdicts import ReviewedSlide, Verdict
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.statistics.controls import control_warnings

_FIRST_STEP = (
    "Open a scored study, or score a folder or a manifest. With no model, compare a study with its "
    "controls. To read blind, tick the box first."
)
_MOST_WARNINGS = 3


class StudyWidget(Tab):
    """The Study tab: it joins the run, the table, the open slide and the reader's verdict."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.study: SavedStudy | None = None
        self._blinding: Blinding | None = None
        self._shortcuts: list[QShortcut] = []
        self._followed: ResultsFolder | None = None
        self.open_button = button("Open results…", "Read a scored study.", self._ask_for_results)
        self.run, self.job, self.slides = (
            StudyRun(self.session),
            JobBar(),
            StudySlides(self.canvas, self),
        )
        self.hint, self.warning, self.caption, self.call = Text(), Text(), Text(), Text()
        self.unsaved, self.unsaved_outlines = Text(), Text()
        self.filter_edit, self.blind_box = QLineEdit(), QCheckBox("Read blind")
        self.filter_edit.setPlaceholderText("Filter by slide, call, study, dose or verdict")
        self.blind_box.setToolTip("Hides a slide's score, dose and maps until you give a verdict.")
        self.blind_box.setChecked(self.session.reading.blind)
        self.reader_edit = LineEdit(
            label="Your name",
            value=self.session.reading.reader,
            tooltip="Saved with each verdict and outline.",
        )
        self._name = form(self.reader_edit)
        self.table, self.doses = StudyTable(), DosePanel()
        self.verdict = VerdictPanel(self.reader_edit)
        self.dismiss_button = button(
            "Dismiss", "What is selected is an artefact. This goes on record.", self._dismiss
        )
        self.report_button = button("Report", "Write report.html, and open it.", self._report)
        self.export_button = button(
            "Export verdicts…", "Save an incidence table and a training manifest.", self._export
        )
        self.pages, self._body = QTabWidget(), QWidget()
        self.pages.addTab(self.verdict, "Verdict")
        self.pages.addTab(self.doses, "Dose response")
        actions = (self.dismiss_button, self.report_button, self.export_button)
        body = (self.filter_edit, self.table, self.slides.job, self.call, self.pages, actions)
        stack(self._body, *body, self.caption).setStretch(1, 1)
        openers = (self.open_button, self.run.compare_button)
        scorers = (self.run.folder_button, self.run.manifest_button)
        texts = (self.hint, self.warning, self.unsaved, self.unsaved_outlines)
        reader = (self._name.native, self.blind_box)
        self.fill(reader, openers, scorers, self.run, self.job, *texts, self._body, grow=self._body)

        self.run.advanced.connect(self._follow_run)
        self.filter_edit.textChanged.connect(self._filter)
        self.blind_box.toggled.connect(self._take_reader)
        self.table.chosen.connect(self._open_chosen)
        self.verdict.recorded.connect(self._record)
        self.verdict.reveal_asked.connect(self._reveal)
        self.reader_edit.native.editingFinished.connect(self._take_reader)
        self.reader_edit.changed.connect(self._refresh, max_args=0)
        self.slides.job.busy_changed.connect(self._refresh)
        self.slides.shown.connect(self._refresh)
        session = self.session
        listen(self._follow_reading, session.reading.changed)
        listen(self._reload, session.reading.score_shown)
        listen(self.unsaved_outlines.warn, self.canvas.autosave.fault_changed)
        listen(self.job.clear_message, session.current_changed)
        listen(
            self._refresh,
            session.current_changed,
            session.result_changed,
            session.selection_changed,
        )
        listen(self._follow_dismissal, session.dismissals_changed)
        self._bind_keys()
        self._reload()

    def open(self, path: Path) -> None:
        self.job.start(lambda progress: SavedStudy(path), self.show_study)

    def show_study(self, study: SavedStudy) -> None:
        self._take_reader()
        self.verdict.show_slide(None)  # a typed note belongs to the study of before
        self.slides.close_slide()
        self.study, self.table.name = study, None
        self._blinding = self.table.slides.blinding = Blinding(self.session.reading, study.review)
        self.session.open_study(study)
        self.table.slides.thumbnail_of = study.results.thumbnail
        if study.model_folder.exists():
            lesion = study.results.run.lesion if is_zoo_model(study.model_folder) else None
            self.session.choose_model(study.model_folder, lesion)
        self.caption.say(study.results.run.caption)
        self._reload()

    def open_leading_slide(self) -> None:
        scored = (row for row, slide in enumerate(self.table.slides.rows) if slide.rank)
        self.table.selectRow(next(scored, -1))

    def next_slide(self) -> None:
        self.table.step(1)

    def previous_slide(self) -> None:
        self.table.step(-1)

    def _has_study(self) -> bool:
        return self.study is not None

    def _bind_keys(self) -> None:
        self.canvas.keys.claim("PageDown", self, self.next_slide, self._has_study)
        self.canvas.keys.claim("PageUp", self, self.previous_slide, self._has_study)
        # The table would keep these keys for itself while it has the focus.
        for key, action in (
            ("PgDown", self.next_slide),
            ("PgUp", self.previous_slide),
            ("N", self.next_tile),
            ("Shift+N", self.previous_tile),
            ("U", self.next_patch),
            ("Shift+U", self.previous_patch),
        ):
            shortcut = QShortcut(QKeySequence(key), self)
            shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
            shortcut.activated.connect(action)
            self._shortcuts.append(shortcut)

    def _ask_for_results(self) -> None:
        if folder := ask_for_folder(self, "Choose a results folder"):
            self.open(folder)

    def _follow_run(self, results: ResultsFolder) -> None:
        if self.study and self.study.results.path == results.path:
            self.study.results.records = results.records
            self._reload()
            if self.slides.record and self.table.slide and self.slides.record.logit is None:
                self._open_chosen()
        elif results is not self._followed:  # once, or the user could read no other study
            with self._faults_shown():
                self.show_study(SavedStudy(results))
        self._followed = results

    def _open_chosen(self) -> None:
        if self.study and self._blinding and (slide := self.table.slide):
            self.verdict.save_note()
            if self._blinding.move_to(slide.record):
                QTimer.singleShot(0, self._reload)  # the table may be in the middle of a click
            record = self.study.results.records[slide.record.name]
            hidden = self.table.slides.is_hidden(slide)
            self.slides.open(self.study, record, slide.record.controls, hidden=hidden)
            self._show_doses(record.name)
            QTimer.singleShot(0, self._reread)
            self._refresh()

    def _filter(self, text: str) -> None:
        self.table.slides.wanted = text
        self.table.arrange()

    def _take_reader(self) -> None:
        self.session.reading.change(self.verdict.reader, blind=self.blind_box.isChecked())

    def _follow_reading(self) -> None:
        reading = self.session.reading
        if self.verdict.reader != reading.reader:  # it was changed in another Study widget
            self.reader_edit.value = reading.reader
        self.blind_box.setChecked(reading.blind)
        if reading.blind:
            self.slides.close_slide()
        self._reveal()
        if reading.blind:
            self._open_chosen()

    def _reveal(self) -> None:
        if self._blinding:
            self._blinding.stop_waiting()
        self._reload()

    def _record(self, verdict: Verdict, slide: ReviewedSlide) -> None:
        if self._blinding:
            self._take_reader()
            try:
                self._blinding.add(verdict, slide)
                self.unsaved.say("")
            except Slide2PixelError as error:
                self.unsaved.warn(f"Your entry on {verdict.slide} is NOT saved. {error}")
            QTimer.singleShot(0, self._reload)  # the table may be in the middle of a click

    def _dismiss(self) -> None:
        self._take_reader()
        with self._faults_shown():
            self.session.toggle_dismissal()

    def _follow_dismissal(self) -> None:
        if self.slides.result:
            self.table.hold_place()
            self._reload()

    def _report(self) -> None:
        if study := self.study:
            self._reread()
            self.job.start(
                lambda progress: report_study(study, progress=progress),
                _open_in_browser,
            )

    def _export(self) -> None:
        study = self.study
        if study and (folder := ask_for_folder(self, "Save the tables in", study.results.path)):
            incidence, manifest = (unused(folder / name) for name in VERDICT_TABLES)
            self._reread()
            self.job.start(
                lambda progress: export_verdicts(study.review, study.places, incidence, manifest),
                lambda _: self.job.message.say(f"Saved {incidence} and {manifest.name}"),
            )

    def _reread(self) -> None:
        """Read the verdicts again: a spreadsheet, or another reader, may have changed them."""
        if review := self.study and self.study.review:
            before = (review.verdicts.entries, review.fault)
            review.refresh()
            if before != (review.verdicts.entries, review.fault):
                self._reload()

    @contextmanager
    def _faults_shown(self) -> Iterator[None]:
        try:
            yield
        except Slide2PixelError as error:
            self.job.fail(error)

    def _reload(self) -> None:
        review, model = self.study.review if self.study else None, self.table.slides
        model.all = self._blinding.slides() if self._blinding else []
        self.table.arrange()
        self._body.setVisible(review is not None)
        for shortcut in self._shortcuts:
            shortcut.setEnabled(review is not None)
        self.hint.say("" if review else _FIRST_STEP)
        counts = {
            "not scored": sum(not slide.rank for slide in model.all),
            "not refreshed": sum(bool(slide.record.not_refreshed) for slide in model.all),
            "not counted": sum(bool(slide.record.uncounted) for slide in model.all),
            "unlike the training slides": sum(slide.record.is_unfamiliar for slide in model.all),
        }
        records = [slide.record for slide in model.all] if self._may_see_study() else []
        counts["to check by eye"] = sum(record.call == "check" for record in records)
        notes = [f"{n} of {len(model.all)} slides: {what}." for what, n in counts.items() if n]
        notes += control_warnings(records)[:_MOST_WARNINGS]
        if review and self._blinding:
            notes += [review.fault, self._blinding.fault]
        self.warning.warn(" ".join(filter(None, notes)))
        if (slide := self.table.slide) and not model.is_hidden(slide):
            self.slides.reveal()
        self._show_doses(None)
        self._refresh()

    def _show_doses(self, chosen: str | None) -> None:
        records = [slide.record for slide in self.table.slides.all]
        self.doses.show_records(records if self._may_see_study() else None, chosen)

    def _may_see_study(self) -> bool:
        return self._blinding is not None and not self._blinding.hides_study

    def _refresh(self) -> None:
        slide, view, result = self.table.slide, self.slides.view, self.slides.result
        # A verdict must never go to one slide while the reader looks at another.
        is_seen = self.canvas.current is view and not self.slides.job.is_busy
        if slide and is_seen and (blinding := self._blinding):
            has_seen = blinding.has_seen_hidden(slide)
            awaits_grade = blinding.awaits_grade(slide.record)
            remarks = self.table.slides.remarks(slide)
            self.verdict.show_slide(slide, remarks, has_seen=has_seen, awaits_grade=awaits_grade)
        else:
            self.verdict.show_slide(None)
        state = view.state if view and result else None
        is_shown = slide and slide.rank and not self.table.slides.is_hidden(slide)
        self.call.say(_call_text(slide.record, state) if slide and is_shown else "")
        self.dismiss_button.setEnabled(bool(state and state.dismissable and self.verdict.reader))
        self.dismiss_button.setText(dismissal_label(state))
        may_see_all = self._may_see_study()
        self.report_button.setEnabled(may_see_all)
        self.export_button.setEnabled(may_see_all and any(s.verdict for s in self.table.slides.all))


def _call_text(record: SlideRecord, state: SlideState | None) -> str:
    """Return the chosen slide's call, beside its controls, and the patch that has been gone to."""
    sentences = [f"Call: {record.call_text}."]
    if record.controls:
        sentences.append(f"Its controls: {record.controls}.")
    if state and state.result and (patches := state.result.patches):
        if patch := state.patch:
            place = f"{patches.index(patch) + 1} of {len(patches)}"
            sentences.append(f"Patch {place} is {patch.reason}: {area_text(patch.mm2)} mm².")
        else:
            sentences.append("Press U to go to what was not examined.")
    return " ".join(sentences)


def _open_in_browser(page: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(page)))
