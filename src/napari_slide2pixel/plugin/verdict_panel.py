"""The reader's verdict and note on the chosen slide. Each change is saved at once."""

from functools import partial

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.plugin.controls import Text, button, form, offer, stack
from napari_slide2pixel.plugin.preferences import remember, remembered
from napari_slide2pixel.results.review import GRADES, Finding, ReviewedSlide, Verdict
from napari_slide2pixel.tables import folded

_TOOLTIPS: dict[Finding, str] = {
    "lesion": "You see the model's lesion on this slide.",
    "no lesion": "You do not see the model's lesion on this slide.",
    "unsure": "The slide is left out of the next training.",
}


class VerdictPanel(QWidget):
    recorded = Signal(object)
    reader_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.heading, self.signature, self.message = Text(heading=True), Text(), Text()
        self.buttons = {
            finding: button(finding.capitalize(), tooltip, partial(self._record, finding))
            for finding, tooltip in _TOOLTIPS.items()
        }
        self.grade_box = ComboBox(label="Grade", tooltip="Of the lesion.")
        self.note_edit = LineEdit(label="Note", tooltip="Saved when you leave the field.")
        self.reader_edit = LineEdit(
            label="Your name", value=remembered().reader, tooltip="Saved with each verdict."
        )
        self._form = form(self.grade_box, self.note_edit, self.reader_edit)
        findings = list(self.buttons.values())
        parts = (self.heading, self.message, findings, self._form.native, self.signature)
        stack(self, *parts).addStretch()
        for each in self.buttons.values():
            each.setCheckable(True)
        self._slide: ReviewedSlide | None = None
        self._blind = False
        self.grade_box.changed.connect(self._set_grade)
        self.note_edit.native.editingFinished.connect(self.save_note)
        self.reader_edit.native.editingFinished.connect(self._set_reader)
        self.reader_edit.changed.connect(self._show_buttons, max_args=0)

    @property
    def reader(self) -> str:
        return self.reader_edit.value.strip()

    def show_slide(self, slide: ReviewedSlide | None, *, blind: bool) -> None:
        """None while the viewer shows another slide than the chosen one."""
        before = self._slide
        is_other = (before and before.record.name) != (slide and slide.record.name)
        if is_other:
            self.save_note()
        self._slide, self._blind = slide, blind
        if is_other or not self.note_edit.native.isModified():
            self.note_edit.native.setText(slide.notes.get(folded(self.reader), "") if slide else "")
        verdict = slide.verdict if slide else None
        grade = verdict.grade if verdict else ""
        offer(self.grade_box, [(each, each) for each in dict.fromkeys(["", *GRADES, grade])], grade)
        self.heading.say(slide.record.name if slide else "")
        self.message.say(slide.record.short_message if slide else "", alarm=True)
        self._show_buttons()

    def save_note(self) -> None:
        if self._slide and self.note_edit.native.isModified():
            self._record("")

    def _show_buttons(self) -> None:
        verdict, ready = self._slide and self._slide.verdict, bool(self._slide and self.reader)
        for finding, each in self.buttons.items():
            each.setEnabled(ready)
            each.setChecked(bool(verdict and verdict.verdict == finding))
        self.grade_box.enabled = self.note_edit.enabled = ready
        if not self._slide:
            self.signature.say("Click a slide.")
        elif not self.reader:
            self.signature.say("Type your name to record a verdict.")
        else:
            own, text = folded(self.reader), self._slide.verdict_text
            lines = [f"Saved: {text}. {verdict.reader}, {verdict.time[:16]}"] if verdict else []
            lines += [f"{n}: {note}" for n, note in self._slide.notes.items() if note and n != own]
            self.signature.say("\n".join(lines))

    def _record(self, finding: Finding) -> None:
        if self._slide:
            self.note_edit.native.setModified(False)
            verdict = Verdict(
                slide=self._slide.record.name,
                verdict=finding,
                grade=self.grade_box.value if finding == "lesion" else "",
                note=self.note_edit.value.strip(),
                reader=self.reader,
                blind=self._blind,
                content_hash=self._slide.record.content_hash or "",
            )
            self.recorded.emit(verdict)

    def _set_grade(self, grade: str) -> None:
        self._record("lesion")

    def _set_reader(self) -> None:
        remember(reader=self.reader)
        self.reader_changed.emit()
