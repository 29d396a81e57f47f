"""The reader's verdicts and note on the chosen slide. Each change is saved at once."""

from functools import partial

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.plugin.qt.controls import Text, button, form, offer, stack
from napari_slide2pixel.plugin.qt.remedies import with_remedy
from napari_slide2pixel.plugin.tabs.study.term_field import TermField
from napari_slide2pixel.review.opinions import GRADES, Judgement, Verdict
from napari_slide2pixel.review.verdicts import ReviewedSlide

_BUTTONS: dict[Judgement, tuple[str, str]] = {
    "lesion": ("Lesion (Y)", "You see the finding on this slide."),
    "no lesion": ("No lesion (0)", "You do not see the finding on this slide."),
    "unsure": ("Unsure (Q)", "The slide is left out of the tests, and of the next training."),
}


class VerdictPanel(QWidget):
    """The buttons for a verdict, with its grade and note. It saves nothing itself."""

    recorded = Signal(object, object)
    """With a verdict and its slide. Whether it is blind is for the listener to say."""
    reveal_asked = Signal()

    def __init__(self, reader_edit: LineEdit) -> None:
        super().__init__()
        self.heading, self.signature, self.message = Text(heading=True), Text(), Text()
        self.buttons = {
            judgement: button(*texts, partial(self._press, judgement))
            for judgement, texts in _BUTTONS.items()
        }
        self.finding_field = TermField(
            "Finding (F)", "What the verdict is about. Type another term to add a finding."
        )
        self.agree_button = button(
            "Mark my verdict as agreed (A)", "It then counts in all tables.", self.agree
        )
        self.grade_box = ComboBox(label="Grade (1 to 5)", tooltip="Of the finding.")
        self.note_edit = LineEdit(label="Note", tooltip="Saved when you leave the field.")
        self.reader_edit = reader_edit
        self.reveal_button = button(
            "Show the score, with no grade", "A grade given later is not blind.", self._ask_to_see
        )
        self._grade, self._form = form(self.grade_box), form(self.note_edit)
        self.facts = Text()
        judgements = list(self.buttons.values())
        about = (self.finding_field, self._grade.native)
        parts = ((self.heading, self.facts), self.message, judgements, about, self._form.native)
        stack(self, *parts, self.signature, self.agree_button, self.reveal_button).addStretch()
        for each in self.buttons.values():
            each.setCheckable(True)
        self._slide: ReviewedSlide | None = None
        self._is_hidden = self._has_seen = self._awaits_grade = False
        self.grade_box.changed.connect(self._set_grade)
        self.finding_field.line.editingFinished.connect(self._show_buttons)
        self.finding_field.activated.connect(self._show_buttons)
        self.note_edit.native.editingFinished.connect(self.save_note)
        self.reader_edit.changed.connect(self._show_buttons, max_args=0)

    @property
    def reader(self) -> str:
        return self.reader_edit.value.strip()

    def show_slide(
        self,
        slide: ReviewedSlide | None,
        remarks: str = "",
        facts: str = "",
        *,
        is_hidden: bool = False,
        has_seen: bool = False,
        awaits_grade: bool = False,
    ) -> None:
        """Show a slide's verdict, or None while the viewer shows another than the chosen one.

        `has_seen` is for a slide that is hidden now, but was shown to this reader before.
        """
        before = self._slide
        is_other = (before and before.record.name) != (slide and slide.record.name)
        if is_other:
            self.save_note()
            self.finding_field.setEditText("")
        self._slide, self._has_seen, self._awaits_grade = slide, has_seen, awaits_grade
        self._is_hidden = is_hidden
        if is_other or not self.note_edit.native.isModified():
            self.note_edit.native.setText(
                slide.notes.get(comparable(self.reader), "") if slide else ""
            )
        self.facts.say(facts)
        self.heading.say(slide.record.name if slide else "")
        self.message.warn(with_remedy(remarks, slide.record.setting) if slide else "")
        self._show_buttons()

    def save_note(self) -> None:
        if self._slide and self.note_edit.native.isModified():
            self._send("")

    def record(self, judgement: Judgement, grade: str | None = None) -> None:
        """Give a verdict on the chosen finding, with the grade that shows unless one is given."""
        if self.reader:
            grade = self.grade_box.value if grade is None else grade
            self._send(judgement, grade=grade if judgement == "lesion" else "")

    def agree(self) -> None:
        if self._can_agree and (own := self._own):
            self._send(own.verdict, grade=own.grade, agreed=True)

    @property
    def _own(self) -> Verdict | None:
        """The reader's verdict on the chosen finding."""
        return self._slide.verdict_by(self.reader, self.finding_field.term) if self._slide else None

    @property
    def _can_agree(self) -> bool:
        opinions = self._slide.opinions_on(self.finding_field.term) if self._slide else None
        return bool(opinions and opinions.is_disputed and self._own)

    def _show_buttons(self) -> None:
        verdict, ready = self._own, bool(self._slide and self.reader)
        grade = verdict.grade if verdict else ""
        offer(self.grade_box, [(each, each) for each in dict.fromkeys(["", *GRADES, grade])], grade)
        for judgement, each in self.buttons.items():
            each.setEnabled(ready)
            each.setChecked(bool(verdict and verdict.verdict == judgement))
        self.grade_box.enabled = self.note_edit.enabled = ready
        self.finding_field.setEnabled(ready)
        self.agree_button.setVisible(self._can_agree)
        self.reveal_button.setVisible(bool(self._slide and self._awaits_grade))
        if not self._slide:
            self.signature.say("Click a slide, or press J for the next unread one.")
            return
        main, *others = self._slide.opinions.values()
        self.finding_field.line.setPlaceholderText(f"{main.finding} (F: other)")
        lines = [] if self.reader else ["Type your name above to record a verdict."]
        if len(main.by_reader) > 1:
            others.insert(0, main)
        elif counted := main.counted:
            lines.append(
                f"Saved: {self._slide.verdict_text}. {counted.reader}, {counted.time[:16]}"
            )
        lines += [f"{each.finding}: {str(each) or 'not read'}" for each in others]
        own = comparable(self.reader)
        lines += [f"{n}: {note}" for n, note in self._slide.notes.items() if note and n != own]
        if self._has_seen and self.reader:
            lines.append("You have been shown this slide's score or dose: not blind.")
        if self._is_hidden and main.counted and not self._awaits_grade:
            lines.append("The score shows when each lesion has a verdict. Choose the next above.")
        if self._awaits_grade:
            lines.append("Choose a grade while the score is hidden.")
        self.signature.say("\n".join(lines))

    def _send(self, judgement: Judgement, *, grade: str = "", agreed: bool = False) -> None:
        if self._slide:
            self.note_edit.native.setModified(False)
            verdict = Verdict(
                slide=self._slide.record.name,
                lesion=self.finding_field.term if judgement else "",
                verdict=judgement,
                grade=grade,
                agreed=agreed,
                note=self.note_edit.value.strip(),
                reader=self.reader,
                content_hash=self._slide.record.content_hash or "",
            )
            self.recorded.emit(verdict, self._slide)

    def _press(self, judgement: Judgement) -> None:
        self.record(judgement)

    def _set_grade(self, grade: str) -> None:
        self.record("lesion", grade)

    def _ask_to_see(self) -> None:
        self.reveal_asked.emit()
