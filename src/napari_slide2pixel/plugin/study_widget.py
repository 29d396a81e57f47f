"""Read a study: its ranked slides, its dose response, and a verdict on each slide."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from napari import Viewer
from qtpy.QtCore import Qt, QTimer, QUrl
from qtpy.QtGui import QDesktopServices, QKeySequence, QShortcut
from qtpy.QtWidgets import QCheckBox, QLineEdit, QTabWidget, QWidget

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.exports.verdicts import VERDICT_TABLES, export_verdicts
from napari_slide2pixel.networks.sources import is_zoo_model
from napari_slide2pixel.plugin.controls import Panel, Text, button, stack
from napari_slide2pixel.plugin.dose_panel import DosePanel
from napari_slide2pixel.plugin.job_bar import JobBar
from napari_slide2pixel.plugin.paths import ask_for_folder, unused
from napari_slide2pixel.plugin.preferences import remember, remembered
from napari_slide2pixel.plugin.session import Session
from napari_slide2pixel.plugin.study_run import StudyRun
from napari_slide2pixel.plugin.study_slides import StudySlides
from napari_slide2pixel.plugin.study_table import StudyTable
from napari_slide2pixel.plugin.verdict_panel import VerdictPanel
from napari_slide2pixel.reports.study import report_study
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.review import Verdict
from napari_slide2pixel.study.saved import SavedStudy


class StudyWidget(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.session = Session.of(napari_viewer)
        self.study: SavedStudy | None = None
        self._followed: ResultsFolder | None = None
        self.open_button = button("Open results…", "Read a scored study.", self._ask_for_results)
        self.run, self.job, self.slides = (
            StudyRun(self.session),
            JobBar(),
            StudySlides(self.session),
        )
        self.hint, self.warning, self.caption = Text(), Text(), Text()
        self.filter_edit, self.blind_box = QLineEdit(), QCheckBox("Read blind")
        self.filter_edit.setPlaceholderText("Filter by slide, study, dose or verdict")
        self.blind_box.setToolTip("Hides a slide's score, dose and maps until you give a verdict.")
        self.blind_box.setChecked(remembered().blind)
        self.table, self.verdict, self.doses = StudyTable(), VerdictPanel(), DosePanel()
        self.dismiss_button = button(
            "Dismiss tile", "The selected tile is an artefact. This goes on record.", self._dismiss
        )
        self.report_button = button("Report", "Write report.html, and open it.", self._report)
        self.export_button = button(
            "Export verdicts…", "Save an incidence table and a training manifest.", self._export
        )
        self.pages, self._body = QTabWidget(), QWidget()
        self.pages.addTab(self.verdict, "Verdict")
        self.pages.addTab(self.doses, "Dose response")
        actions = (self.dismiss_button, self.report_button, self.export_button)
        body = ((self.filter_edit, self.blind_box), self.table, self.slides, self.pages, actions)
        stack(self._body, *body, self.caption).setStretch(1, 1)
        openers = (self.open_button, self.run.folder_button, self.run.manifest_button)
        self.fill(openers, self.run, self.job, self.hint, self.warning, self._body, grow=self._body)

        self.run.advanced.connect(self._follow_run)
        self.filter_edit.textChanged.connect(self._filter)
        self.blind_box.toggled.connect(self._set_blind)
        self.table.chosen.connect(self._open_chosen)
        self.verdict.recorded.connect(self._record)
        self.verdict.reader_changed.connect(self._set_reader)
        self.verdict.reader_edit.changed.connect(self._refresh, max_args=0)
        self.slides.busy_changed.connect(self._refresh)
        self.slides.shown.connect(self._refresh)
        self.session.changed.connect(self._refresh)
        self._bind_keys()
        self._reload()

    def open(self, path: Path) -> None:
        self.job.start(lambda progress: SavedStudy(path), self.show_study)

    def show_study(self, study: SavedStudy) -> None:
        self.verdict.show_slide(None, blind=False)  # a typed note belongs to the study of before
        self.slides.close_slide()
        self.study, self.table.name = study, None
        self.table.slides.thumbnail_of = study.results.thumbnail
        if study.model_folder.exists():
            lesion = study.results.run.lesion if is_zoo_model(study.model_folder) else None
            self.session.choose_model(study.model_folder, lesion)
        self.caption.say(study.results.run.caption)
        self._reload()

    def open_leading_slide(self) -> None:
        scored = (row for row, slide in enumerate(self.table.slides.rows) if slide.rank)
        self.table.selectRow(next(scored, -1))

    def _bind_keys(self) -> None:
        for by, page, tile in ((1, "PageDown", "N"), (-1, "PageUp", "Shift+N")):
            slide_step = partial(self.table.step, by)
            self.session.viewer.bind_key(page, partial(_on_key, slide_step), overwrite=True)
            keys = {
                page.replace("Page", "Pg"): slide_step,
                tile: partial(self.session.navigation.step, by),
            }
            for key, action in keys.items():
                shortcut = QShortcut(QKeySequence(key), self)
                shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
                shortcut.activated.connect(action)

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
        if self.study and (slide := self.table.slide):
            record = self.study.results.records[slide.record.name]
            self.slides.open(self.study, record, hidden=self.table.slides.is_hidden(slide))
            self._show_doses(record.name)
            QTimer.singleShot(0, self._reread)
            self._refresh()

    def _filter(self, text: str) -> None:
        self.table.slides.wanted = text
        self.table.arrange()

    def _set_blind(self, blind: bool) -> None:
        remember(blind=blind)
        self._reload()
        if blind:
            self.slides.close_slide()
            self._open_chosen()

    def _set_reader(self) -> None:
        if self.blind_box.isChecked():
            self._set_blind(True)
        self._refresh()

    def _record(self, verdict: Verdict) -> None:
        if self.study:
            with self._faults_shown():
                self.study.review.verdicts.add(verdict)
            QTimer.singleShot(0, self._reload)  # the table may be in the middle of a click

    def _dismiss(self) -> None:
        view, result, record = self.slides.view, self.slides.result, self.slides.record
        if self.study and view and result and record and (tile := view.selected):
            review, gone = self.study.review, tile not in result.dismissed
            with self._faults_shown():
                review.dismiss(record.name, tile, self.verdict.reader, dismissed=gone)
                (result.dismissed.add if gone else result.dismissed.discard)(tile)
            self.table.hold_place()
            view.show_dismissed()
            self.session.select(view, tile)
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
        """A spreadsheet, or another reader, may have changed the verdicts."""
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
        model.blind = self.blind_box.isChecked()
        # Another reader's verdict must not open a blind reader's eyes.
        model.all = review.slides(self.verdict.reader if model.blind else None) if review else []
        self.table.arrange()
        self._body.setVisible(review is not None)
        self.hint.say("" if review else "Open a scored study, or score a folder or a manifest.")
        counts = {
            "not scored": sum(not slide.rank for slide in model.all),
            "unlike the training slides": sum(slide.record.is_unfamiliar for slide in model.all),
        }
        notes = [f"{n} of {len(model.all)} slides: {what}." for what, n in counts.items() if n]
        self.warning.say(" ".join([*notes, review.fault if review else ""]).strip(), alarm=True)
        if (slide := self.table.slide) and not model.is_hidden(slide):
            self.slides.reveal()
        self._show_doses(None)
        self._refresh()

    def _show_doses(self, chosen: str | None) -> None:
        slides = self.table.slides
        self.doses.show_records(None if slides.blind else [s.record for s in slides.all], chosen)

    def _refresh(self) -> None:
        slide, view, result = self.table.slide, self.slides.view, self.slides.result
        # A verdict must never go to one slide while the reader looks at another.
        is_seen = self.session.current is view and not self.slides.is_busy
        hidden = bool(slide and self.table.slides.is_hidden(slide))
        self.verdict.show_slide(slide if is_seen else None, blind=hidden)
        tile = view.selected if view and result else None
        self.dismiss_button.setEnabled(bool(tile and self.verdict.reader))
        is_gone = bool(result and tile in result.dismissed)
        self.dismiss_button.setText("Restore tile" if is_gone else "Dismiss tile")
        may_see_all = self.study is not None and not self.blind_box.isChecked()
        self.report_button.setEnabled(may_see_all)
        self.export_button.setEnabled(may_see_all and any(s.verdict for s in self.table.slides.all))


def _on_key(action: Callable[[], None], viewer: Viewer) -> None:
    action()


def _open_in_browser(page: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(page)))
