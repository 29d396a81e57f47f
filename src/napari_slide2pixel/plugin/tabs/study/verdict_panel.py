"""The reader's verdict and note on the chosen slide. Each change is saved at once."""

from functools import partial

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.plugin.qt.controls import Text, button, form, offer, stack
from napari_slide2pixel.plugin.qt.remedies import with_remedy
from napari_slide2pixel.review.verdicts import GRADES, Judgement, ReviewedSlide, Verdict

_TOOLTIPS: dict[Judgement, str] = {
    "lesion": "You see the model's lesion on this slide.",
    "no lesion": "You do not see the model's lesion on this slide.",
    "unsure": "The slide is left out of the next training.",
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
            judgement: button(judgement.capitalize(), tooltip, partial(self._record, judgement))
            for judgement, tooltip in _TOOLTIPS.items()
        }
        self.grade_box = ComboBox(label="Grade", tooltip="Of the lesion.")
        self.note_edit = LineEdit(label="Note", tooltip="Saved when you leave the field.")
        self.reader_edit = reader_edit
        self.reveal_button = button(
            "Show the score, with no grade", "A grade given later is not blind.", self._ask_to_see
        )
        self._form = form(self.grade_box, self.note_edit)
        judgements = list(self.buttons.values())
        parts = (self.heading, self.message, judgements, self._form.native, self.signature)
        stack(self, *parts, self.reveal_button).addStretch()
        for each in self.buttons.values():
            each.setCheckable(True)
        self._slide: ReviewedSlide | None = None
        self._has_seen = self._awaits_grade = False
        self.grade_box.changed.connect(self._set_grade)
        self.note_edit.native.editingFinished.connect(self.save_note)
        self.reader_edit.changed.connect(self._show_buttons, max_args=0)

    @property
    def reader(self) -> str:
        return self.reader_edit.value.strip()

    def show_slide(
        self,
        slide: ReviewedSlide | None,
        remarks: str = "",
        *,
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
        self._slide, self._has_seen, self._awaits_grade = slide, has_seen, awaits_grade
        if is_other or not self.note_edit.native.isModified():
            self.note_edit.native.setText(
                slide.notes.get(comparable(self.reader), "") if slide else ""
            )
        verdict = slide.verdict if slide else None
        grade = verdict.grade if verdict else ""
        offer(self.grade_box, [(each, each) for each in dict.fromkeys(["", *GRADES, grade])], grade)
        self.heading.say(slide.record.name if slide else "")
        self.message.warn(with_remedy(remarks, slide.record.setting) if slide else "")
        self._show_buttons()

    def save_note(self) -> None:
        if self._slide and self.note_edit.native.isModified():
            self._record("")

    def _show_buttons(self) -> None:
        verdict, ready = self._slide and self._slide.verdict, bool(self._slide and self.reader)
        for judgement, each in self.buttons.items():
            each.setEnabled(ready)
            each.setChecked(bool(verdict and verdict.verdict == judgement))
        self.grade_box.enabled = self.note_edit.enabled = ready
        self.reveal_button.setVisible(bool(self._slide and self._awaits_grade))
        if not self._slide:
            self.signature.say("Click a slide.")
        elif not self.reader:
            self.signature.say("Type your name above to record a verdict.")
        else:
            own, text = comparable(self.reader), self._slide.verdict_text
            lines = [f"Saved: {text}. {verdict.reader}, {verdict.time[:16]}"] if verdict else []
            lines += [f"{n}: {note}" for n, note in self._slide.notes.items() if note and n != own]
            if self._has_seen:
                lines.append("You have been shown this slide's score or dose: not blind.")
            if self._awaits_grade:
                lines.append("Choose a grade, and the score shows.")
            self.signature.say("\n".join(lines))

    def _record(self, judgement: Judgement) -> None:
        if self._slide:
            self.note_edit.native.setModified(False)
            verdict = Verdict(
                slide=self._slide.record.name,
                verdict=judgement,
                grade=self.grade_box.value if judgement == "lesion" else "",
                note=self.note_edit.value.strip(),
                reader=self.reader,
                content_hash=self._slide.record.content_hash or "",
            )
            self.recorded.emit(verdict, self._slide)

    def _set_grade(self, grade: str) -> None:
        self._record("lesion")

    def _ask_to_see(self) -> None:
        self.reveal_asked.emit()
