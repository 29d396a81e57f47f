"""The tissue that is under pen, out of focus or folded, as a list to go through."""

from qtpy.QtWidgets import QTableWidget

from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.qt.controls import Table
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.results.amounts import area_text

_HEADINGS = [
    ("Not examined", "Click one to go there. U and Shift+U on the slide step through them."),
    ("mm²", "The area inside its orange outline."),
]
_MOST_ROWS = 3


class PatchesPanel(Table):
    """The list of the patches of the slide in front that a reader must examine by eye."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__(_HEADINGS)
        self._canvas, self._session = canvas, canvas.session
        self._listed: Result | None = None
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.currentCellChanged.connect(self._fly_to_row)
        self.cellClicked.connect(self._fly_to_row)
        session = self._session
        listen(
            self._refresh,
            session.current_changed,
            session.result_changed,
            session.selection_changed,
        )
        self._refresh()

    def _fly_to_row(self, row: int) -> None:
        if (result := self._session.result) and row >= 0:
            self._canvas.navigation.fly_to_patch(result.patches[row])

    def _refresh(self) -> None:
        state, result = self._session.current, self._session.result
        if not (state and result and result.patches):
            self._listed = None
            self.hide()
            return
        self.blockSignals(True)
        if result is not self._listed:
            self._listed = result
            self.show_rows([(patch.reason, area_text(patch.mm2)) for patch in result.patches])
            self.fit_rows(_MOST_ROWS)
        self.setCurrentCell(result.patches.index(state.patch) if state.patch else -1, 0)
        self.blockSignals(False)
