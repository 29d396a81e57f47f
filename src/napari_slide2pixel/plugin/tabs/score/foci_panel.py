"""The foci that a cell model has outlined, as a list to go through."""

from qtpy.QtWidgets import QTableWidget, QWidget

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.qt.controls import Table, Text, button, stack
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.plugin.tabs.shared.dismissing import dismissal_label
from napari_slide2pixel.results.amounts import area_text
from napari_slide2pixel.results.foci import Focus

_HEADINGS = [
    ("Focus", "Click one to go there. N and Shift+N on the slide step through them."),
    ("mm²", "The area inside its outline."),
    ("Score", "Of the most suspicious place in it."),
]
_MOST_ROWS = 5


class FociPanel(QWidget):
    """The list of the foci of the slide in front, and the button that dismisses one."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas, self._session = canvas, canvas.session
        self.table, self.message = Table(_HEADINGS), Text()
        self.table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.next_button = button("Next focus", "Or press N on the slide.", self._step)
        self.dismiss_button = button(
            "Dismiss focus", "The selected focus is an artefact, and does not count.", self._dismiss
        )
        stack(self, self.table, (self.next_button, self.dismiss_button), self.message)
        self._listed: object = None
        self.table.currentCellChanged.connect(self._fly_to_row)
        self.table.cellClicked.connect(self._fly_to_row)
        session = self._session
        listen(
            self._refresh,
            session.current_changed,
            session.result_changed,
            session.selection_changed,
            session.dismissals_changed,
        )
        self._refresh()

    def _step(self) -> None:
        self._canvas.navigation.step(1)

    def _fly_to_row(self, row: int) -> None:
        if (result := self._session.result) and row >= 0:
            self._canvas.navigation.fly_to_focus(result.foci[row])

    def _dismiss(self) -> None:
        try:
            self._session.toggle_dismissal()
        except Slide2PixelError as error:
            self.message.warn(str(error))

    def _refresh(self) -> None:
        state, result = self._session.current, self._session.result
        self.setVisible(bool(result and result.foci))
        if not (state and result and result.foci):
            self._listed = None
            return
        self.table.blockSignals(True)
        if (listed := (result, result.dismissed)) != self._listed:
            self._listed = listed
            self.table.show_rows([_row(result, *each) for each in enumerate(result.foci, 1)])
            self.table.fit_rows(_MOST_ROWS)
        self.table.setCurrentCell(result.foci.index(state.focus) if state.focus else -1, 0)
        self.table.blockSignals(False)
        self.next_button.setEnabled(bool(result.standing_foci))
        self.dismiss_button.setEnabled(state.focus is not None)
        self.dismiss_button.setText(dismissal_label(state))
        is_unsaved = result.dismissed and not result.store
        self.message.say("Dismissals are saved only for a study's scores." if is_unsaved else "")


def _row(result: Result, number: int, focus: Focus) -> list[str]:
    name = f"{number}, unfamiliar" if focus.peak in result.scores.unfamiliar else str(number)
    if focus.peak in result.dismissed:
        name = f"{number}, dismissed"
    return [name, area_text(focus.mm2), f"{focus.score:.2f}"]
