"""A colour scale, for a legend."""

from collections.abc import Iterable, Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHBoxLayout, QLabel, QWidget


class ColourRamp(QWidget):
    """Colours that are evenly spread between two labels. Each is RGBA, from 0 to 1."""

    def __init__(self, low: str, colours: Sequence[Iterable[float]], high: str) -> None:
        super().__init__()
        stops = ", ".join(
            f"stop:{n / (len(colours) - 1)} rgba{tuple(round(255 * part) for part in colour)}"
            for n, colour in enumerate(colours)
        )
        ramp = QLabel()
        ramp.setStyleSheet(f"background: qlineargradient(x1:0, y1:0, x2:1, y2:0, {stops});")
        ramp.setFixedHeight(12)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(QLabel(low))
        row.addWidget(ramp, 1, Qt.AlignmentFlag.AlignVCenter)
        row.addWidget(QLabel(high))
        self.setToolTip("The same scale on every tile and slide.")
