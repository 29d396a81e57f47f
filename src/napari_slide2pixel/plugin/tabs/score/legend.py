"""The legend of the score colours."""

import matplotlib
from matplotlib.colors import to_hex
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHBoxLayout, QLabel, QWidget

from napari_slide2pixel.reports.colours import SCORE_COLOURMAP


class ScoreLegend(QWidget):
    """The ramp of the tile scores' colours, from 0 to 1."""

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
