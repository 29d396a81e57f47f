"""The top tiles as thumbnails."""

from PIL import Image
from qtpy.QtCore import QSize, QTimer, Signal
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.qt.controls import tissue_icon
from napari_slide2pixel.plugin.state.result import Result

_SIDE = 72


class TopTiles(QListWidget):
    """A list of the highest tiles. `chosen` is sent with the one that is clicked."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setMovement(QListWidget.Movement.Static)
        self.setIconSize(QSize(_SIDE, _SIDE))
        self.setGridSize(QSize(_SIDE + 10, _SIDE + 28))
        self.setMinimumHeight(2 * (_SIDE + 28) + 8)
        self.setToolTip("Click a tile to go there.")
        self._result: Result | None = None
        self._tiles: list[Tile] = []
        self._scores: list[float] = []
        self._pictured = 0
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._picture_next)
        self.currentRowChanged.connect(self._choose)
        self.itemClicked.connect(self._choose)

    def show_top(self, result: Result | None, count: int, selected: Tile | None) -> None:
        tiles = result.top(count) if result else []
        self.blockSignals(True)
        scores = [result.score_of[tile] for tile in tiles] if result else []
        if result is not self._result or (tiles, scores) != (self._tiles, self._scores):
            self._scores = scores
            self._result, self._tiles, self._pictured = result, tiles, 0
            self.clear()
            for score in scores:
                item = QListWidgetItem(f"{score:.2f}")
                item.setSizeHint(self.gridSize() - QSize(4, 4))
                self.addItem(item)
            self._timer.start()
        self.setCurrentRow(tiles.index(selected) if selected in tiles else -1)
        self.blockSignals(False)

    def _choose(self) -> None:
        if self.currentRow() >= 0:
            self.chosen.emit(self._tiles[self.currentRow()])

    def _picture_next(self) -> None:
        """Read one thumbnail a turn, so that the window never waits for many."""
        if not self._result or not (item := self.item(self._pictured)):
            self._timer.stop()
            return
        tile, self._pictured = self._tiles[self._pictured], self._pictured + 1
        try:
            pixels = self._result.slide.read_scaled(tile.box, _SIDE, _SIDE)
        except Slide2PixelError:
            item.setText(f"{item.text()} unreadable")
            return
        item.setIcon(tissue_icon(_pixmap(Image.fromarray(pixels))))


def _pixmap(picture: Image.Image) -> QPixmap:
    data = picture.tobytes()
    image = QImage(data, *picture.size, 3 * picture.width, QImage.Format.Format_RGB888)
    return QPixmap.fromImage(image.copy())
