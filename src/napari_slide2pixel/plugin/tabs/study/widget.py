"""Read a study: its ranked slides and foci, a verdict on each slide, and what they add up to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from magicgui.widgets import LineEdit
from napari import Viewer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox, QLineEdit, QTabWidget, QWidget

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.models.sources import is_zoo_model
from napari_slide2pixel.plugin.qt.controls import Text, button, form, stack
from napari_slide2pixel.plugin.qt.dialogs import ask_for_folder
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.recent import note_study
from napari_slide2pixel.plugin.tabs.shared.lesion_box import LesionBox
from napari_slide2pixel.plugin.tabs.shared.tab import Tab
from napari_slide2pixel.plugin.tabs.study.dose_panel import DosePanel
from napari_slide2pixel.plugin.tabs.study.fields import StudyFields
from napari_slide2pixel.plugin.tabs.study.figure_panel import FigurePanel
from napari_slide2pixel.plugin.tabs.study.focus_panel import FocusPanel
from napari_slide2pixel.plugin.tabs.study.gallery import Gallery
from napari_slide2pixel.plugin.tabs.study.incidence_panel import IncidencePanel
from napari_slide2pixel.plugin.tabs.study.outputs import StudyOutputs
from napari_slide2pixel.plugin.tabs.study.pages import fit_to_page
from napari_slide2pixel.plugin.tabs.study.reading_keys import ReadingKeys
from napari_slide2pixel.plugin.tabs.study.recent_panel import RecentPanel
from napari_slide2pixel.plugin.tabs.study.run import StudyRun
from napari_slide2pixel.plugin.tabs.study.slides import StudySlides
from napari_slide2pixel.plugin.tabs.study.table import StudyTable
from napari_slide2pixel.plugin.tabs.study.verdict_panel import VerdictPanel
from napari_slide2pixel.plugin.tabs.study.words import call_line, facts_text, study_warnings
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.blind import Blinding
from napari_slide2pixel.review.incidence import findings_of
from napari_slide2pixel.review.opinions import GRADES, Judgement, Verdict
from napari_slide2pixel.review.verdicts import ReviewedSlide
from napari_slide2pixel.runs.fields import Field
from napari_slide2pixel.runs.saved import SavedStudy

_FIRST_STEP = (
    "Open a scored study, or score a folder or a manifest. With no model, compare a study with its "
    "controls. To read blind, tick the box first."
)


class StudyWidget(Tab):
    """The Study tab: it joins the run, the table, the open slide and the reader's verdict."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.study: SavedStudy | None = None
        self._blinding: Blinding | None = None
        self._followed: ResultsFolder | None = None
        self.open_button = button("Open…", "Read a scored study.", self._ask_for_results)
        self.run, self.job, self.slides = (
            StudyRun(self.session),
            JobBar(),
            StudySlides(self.canvas, self),
        )
        self.hint, self.warning, self.caption, self.call = Text(), Text(), Text(), Text()
        self.unsaved, self.unsaved_outlines = Text(), Text()
        self.filter_edit, self.blind_box = QLineEdit(), QCheckBox("Read blind")
        self.filter_edit.setPlaceholderText("Filter: slide, call, dose, disputed")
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
        self.gallery, self.focus, self.recent = Gallery(), FocusPanel(), RecentPanel()
        self.figure, self.incidence = FigurePanel(self.canvas), IncidencePanel()
        self.unread_button = button("Next unread (J)", "By your name.", self.next_unread)
        self.fields = StudyFields(self.canvas, self.table, self.slides, self.job)
        self.outputs = StudyOutputs(self._catch_up)
        self.lesion_box = LesionBox(self, self.session, self._lesions)
        self.pages, self._body = QTabWidget(), QWidget()
        self.pages.addTab(self.verdict, "Verdict")
        self.pages.addTab(self.incidence, "Incidence")
        self.pages.addTab(self.doses, "Dose response")
        self.pages.addTab(self.figure, "Figure")
        self.lists, self._listing = QTabWidget(), QWidget()
        above = (self.filter_edit, self.unread_button, self.fields.control_button)
        stack(self._listing, above, self.table)
        self.lists.addTab(self._listing, "Slides")
        self.lists.addTab(self.gallery, "Foci (G)")
        for tabs in (self.lists, self.pages):
            fit_to_page(tabs)
        body = (self.lesion_box, self.lists, self.slides.job, self.call, self.pages, self.focus)
        stack(self._body, *body, self.outputs, self.caption).setStretch(1, 1)
        run = self.run
        openers = (self.open_button, run.folder_button, run.manifest_button, run.compare_button)
        texts = (self.hint, self.recent, self.warning, self.unsaved, self.unsaved_outlines)
        reader = (self._name.native, self.blind_box)
        self.fill(reader, openers, self.run, self.job, *texts, self._body, grow=self._body)

        self.outputs.rescoring_asked.connect(self._rescore)
        self.recent.chosen.connect(self.open)
        self.gallery.chosen.connect(self._go_to_field)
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
        listen(self._follow_lesion, session.lesion_changed)
        listen(self._follow_dismissal, session.dismissals_changed)
        self._bind_keys()
        self._reload()

    def open(self, path: Path, slide: str = "") -> None:
        """Open a results folder, at one of its slides if that is named."""

        def show(study: SavedStudy) -> None:
            self.show_study(study)
            self.table.go_to(slide)

        self.job.start(lambda progress: SavedStudy(path), show)

    def show_study(self, study: SavedStudy) -> None:
        self._take_reader()
        self.verdict.show_slide(None)  # a typed note belongs to the study of before
        self.slides.close_slide()
        self.table.name = None
        self._take_lesion_of(study)
        self.session.open_study(study)
        self.canvas.beside.close()
        note_study(study.results.path)
        self.table.slides.thumbnail_of = study.results.thumbnail
        if study.model_folder.exists():
            lesion = study.results.lesion if is_zoo_model(study.model_folder) else None
            self.session.choose_model(study.model_folder, lesion)
        self._reload()

    def _take_lesion_of(self, study: SavedStudy) -> None:
        lesions, chosen = study.results.run.lesions, self.session.lesion
        self.study = study = study.for_lesion(chosen if chosen in lesions else lesions[0])
        self._blinding = self.table.slides.blinding = Blinding(self.session.reading, study.review)
        self.caption.say(study.results.caption)

    def _lesions(self) -> Sequence[str]:
        return self.study.results.run.lesions if self.study else ()

    def _follow_lesion(self) -> None:
        if self.study and self._lesions()[1:]:
            self.verdict.save_note()
            self._take_lesion_of(self.study)
            if (name := self.table.name) and self.session.reading.blind:
                self.slides.close_slide()  # its other lesion may not have been judged yet
            self._reload()
            if name and self.session.reading.blind:
                self._open_chosen()

    def open_leading_slide(self) -> None:
        scored = (row for row, slide in enumerate(self.table.slides.rows) if slide.rank)
        self.table.selectRow(next(scored, -1))

    def next_slide(self) -> None:
        self.table.step(1)

    def previous_slide(self) -> None:
        self.table.step(-1)

    def next_unread(self) -> None:
        """Go on to the next slide on which the reader has given no verdict."""
        rows, names = self.table.slides.rows, [each.record.name for each in self.table.slides.rows]
        start = names.index(self.table.name) + 1 if self.table.name in names else 0
        unread = (each for each in rows[start:] + rows[:start] if not self._is_read(each))
        if slide := next(unread, None):
            self.table.go_to(slide.record.name)
        else:
            self.job.message.say("You have read every slide in the table.")

    def next_in_gallery(self) -> None:
        if self.lists.currentWidget() is self.gallery:
            self.gallery.step()
        self.lists.setCurrentWidget(self.gallery)

    def _is_read(self, slide: ReviewedSlide) -> bool:
        reader = self.verdict.reader
        return (slide.verdict_by(reader) if reader else slide.verdict) is not None

    def _go_to_field(self, field: Field) -> None:
        self.filter_edit.clear()
        self.fields.go_to(field)

    def _has_study(self) -> bool:
        return self.study is not None

    def _bind_keys(self) -> None:
        self.canvas.keys.claim("PageDown", self, self.next_slide, self._has_study)
        self.canvas.keys.claim("PageUp", self, self.previous_slide, self._has_study)
        verdict = self.verdict
        actions: dict[str, Callable[[], None]] = {
            "Y": partial(self._judge, "lesion"),
            "0": partial(self._judge, "no lesion"),
            "Q": partial(self._judge, "unsure"),
            **{str(n): partial(self._judge, "lesion", grade) for n, grade in enumerate(GRADES, 1)},
            "F": verdict.finding_field.start_typing,
            "A": verdict.agree,
            "J": self.next_unread,
            "G": self.next_in_gallery,
            "K": self.focus.confirm,
            "D": self.focus.dismiss,
            "R": self.focus.reason_field.start_typing,
            "B": self.fields.toggle_control,
        }
        # The table would keep these keys for itself while it has the focus.
        in_tab = {
            "PgDown": self.next_slide,
            "PgUp": self.previous_slide,
            "N": self.next_tile,
            "Shift+N": self.previous_tile,
            "U": self.next_patch,
            "Shift+U": self.previous_patch,
        }
        self._reading_keys = ReadingKeys(self, self.canvas.viewer, actions, in_tab)

    def _judge(self, judgement: Judgement, grade: str | None = None) -> None:
        self.pages.setCurrentWidget(self.verdict)  # so that the reader sees what is saved
        self.verdict.record(judgement, grade)

    def _ask_for_results(self) -> None:
        if folder := ask_for_folder(self, "Choose a results folder"):
            self.open(folder)

    def _follow_run(self, results: ResultsFolder) -> None:
        if self.study and self.study.results.is_same_run(results):
            self.study.follow(results)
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
            note_study(self.study.results.path, record.name)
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
            self.canvas.beside.close()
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

    def _follow_dismissal(self) -> None:
        if self.slides.result:
            self.table.hold_place()
            self._reload()

    def _catch_up(self) -> None:
        self.canvas.autosave.save()
        self._reread()

    def _rescore(self, study: SavedStudy, model: Path) -> None:
        if self.run.job.is_busy:
            self.job.message.warn(f"A study is being scored. Choose {model} when that is done.")
        else:
            self.session.choose_model(model)
            self.run.score_again(study)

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
        self._reading_keys.set_enabled(review is not None)
        self.hint.say("" if review else _FIRST_STEP)
        self.recent.setVisible(review is None)
        self.verdict.finding_field.offer(findings_of(model.all))
        self.incidence.show_slides(model.all if self._may_see_study() else None)
        notes = study_warnings(model.all, may_see_calls=self._may_see_study())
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
            is_hidden = self.table.slides.is_hidden(slide)
            facts = facts_text(slide.record, hidden=is_hidden)
            self.verdict.show_slide(
                slide,
                remarks,
                facts,
                is_hidden=is_hidden,
                has_seen=has_seen,
                awaits_grade=awaits_grade,
            )
        else:
            self.verdict.show_slide(None)
        state = view.state if view and result else None
        is_shown = slide and slide.rank and not self.table.slides.is_hidden(slide)
        self.call.say(call_line(slide.record, state) if slide and is_shown else "")
        self.focus.show_state(state, self.verdict.reader)
        self.figure.show_slide(slide if is_shown and is_seen else None)
        everyone = self.table.slides.all
        self.lists.setTabText(
            0, f"Slides: {sum(map(self._is_read, everyone))} of {len(everyone)} read"
        )
        may_see_all = self._may_see_study()
        self.gallery.show_study(self.study if may_see_all else None)
        self.fields.offer_controls_of(self.study if may_see_all and slide else None)
        has_verdicts = any(own.counted for each in everyone for own in each.opinions.values())
        self.outputs.show_study(self.study if may_see_all else None, has_verdicts=has_verdicts)
