"""Confirming or dismissing the selected focus of a study's slide, with a reason."""

from qtpy.QtWidgets import QWidget

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.plugin.qt.controls import Text, button, stack
from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.plugin.tabs.shared.dismissing import dismissal_label
from napari_slide2pixel.plugin.tabs.study.term_field import TermField

_USUAL_REASONS = ("fold", "edge", "out of focus", "normal structure", "another lesion")


class FocusPanel(QWidget):
    """The reason, and the two buttons that put the reader's word on a focus on record."""

    def __init__(self) -> None:
        super().__init__()
        self.reason_field, self.message = TermField("Reason (R)", "Saved with your word."), Text()
        self.confirm_button = button("Confirm (K)", "You see the lesion here.", self.confirm)
        self.dismiss_button = button(
            "Dismiss", "What is selected is an artefact. This goes on record. Key: D", self.dismiss
        )
        stack(self, (self.reason_field, self.confirm_button, self.dismiss_button), self.message)
        self._state: SlideState | None = None
        self._reader = ""

    def show_state(self, state: SlideState | None, reader: str) -> None:
        """Follow a study's slide, or None while its saved scores do not show."""
        self._state, self._reader = state, reader
        for part in (self.confirm_button, self.dismiss_button, self.reason_field):
            part.setEnabled(bool(state and state.dismissable and reader))
        self.dismiss_button.setText(f"{dismissal_label(state)} (D)")
        self.message.say("")
        if state and (review := state.review) and (named := state.dismissable):
            used = (entry.note for entry in review.dismissals.entries if entry.note)
            self.reason_field.offer(list(dict.fromkeys([*_USUAL_REASONS, *used])))
            entry = review.judgements(review.results.records[state.name_in_study]).get(named)
            if entry and (entry.dismissed or entry.confirmed):
                word = "Dismissed" if entry.dismissed else "Confirmed"
                self.message.say(f"{word} by {entry.reader}. {entry.note}".strip())

    def confirm(self) -> None:
        self._record(confirmed=True)

    def dismiss(self) -> None:
        """Dismiss what is selected, or restore it."""
        self._record(confirmed=False)

    def _record(self, *, confirmed: bool) -> None:
        state = self._state
        if not (state and state.review and state.result and self._reader and state.dismissable):
            return
        named, reason = state.dismissable, self.reason_field.term
        gone = not confirmed and named not in state.result.dismissed
        try:
            state.review.dismiss(
                state.name_in_study,
                named,
                self._reader,
                dismissed=gone,
                confirmed=confirmed,
                reason=reason,
            )
        except Slide2PixelError as error:
            self.message.warn(str(error))
            return
        self.reason_field.setEditText("")
        state.result.set_dismissed(named, gone)
        state.select(state.selected, state.focus)  # so that the next step goes on from here
