"""The top tiles as thumbnails, and the legend of the score colours."""

import matplotlib
from matplotlib.colors import to_hex
from PIL import Image
from qtpy.QtCore import QSize, Qt, QTimer, Signal
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QLabel, QListWidget, QListWidgetItem, QWidget

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.controls import tissue_icon
from napari_slide2pixel.plugin.slide_view import Result
from napari_slide2pixel.reports.colours import SCORE_COLOURMAP

_SIDE = 72


class TopTiles(QListWidget):
    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setMovement(QListWidget.Movement.Static)
        self.setIconSize(QSize(_SIDE, _SIDE))
        self.setGridSize(QSize(_SIDE + 10, _SIDE + 28))
        self.setMinimumHeight(2 * (_SIDE + 28) + 8)
        self.setToolTip("Click a tile to go there. N and Shift+N on the slide step through them.")
        self._result: Result | None = None
        self._tiles: list[Tile] = []
        self._pictured = 0
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._picture_next)
        self.currentRowChanged.connect(self._choose)
        self.itemClicked.connect(self._choose)

    def show_top(self, result: Result | None, count: int, selected: Tile | None) -> None:
        tiles = result.top(count) if result else []
        self.blockSignals(True)
        if result is not self._result or tiles != self._tiles:
            self._result, self._tiles, self._pictured = result, tiles, 0
            self.clear()
            for tile in tiles:
                item = QListWidgetItem(f"{result.score_of[tile]:.2f}" if result else "")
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


class ScoreLegend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        colours = matplotlib.colormaps[SCORE_COLOURMAP]
        stops = ", ".join(f"stop:{n / 16} {to_hex(colours(n / 16))}" for n in range(17))
        ramp = QLabel()
        ramp.setStyleSheet(f"background: qlineargradient(x1:0, y1:0, x2:1, y2:0, {stops});")
        ramp.setFixedHeight(12)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(QLabel("Tile score  0"))
        row.addWidget(ramp, 1, Qt.AlignmentFlag.AlignVCenter)
        row.addWidget(QLabel("1"))
        self.setToolTip("The same scale on every slide.")


def _pixmap(picture: Image.Image) -> QPixmap:
    data = picture.tobytes()
    image = QImage(data, *picture.size, 3 * picture.width, QImage.Format.Format_RGB888)
    return QPixmap.fromImage(image.copy())
