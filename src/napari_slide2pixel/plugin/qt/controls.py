"""Small parts that the widgets share."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from magicgui.widgets import ComboBox, Container, Widget
from matplotlib.axes import Axes
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QPixmap
from qtpy.QtWidgets import (
    QComboBox,
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QPushButton,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from napari_slide2pixel.plugin.qt.focus import FocusKeeper

_ROW_HEIGHT = 24


class Text(QLabel):
    """A label that wraps, never widens the dock, hides when empty, and never reads HTML."""

    def __init__(self, text: str = "", *, heading: bool = False) -> None:
        super().__init__(text)
        if not text:
            self.hide()
        self._style = "font-size: 15px; font-weight: bold;" if heading else ""
        self.setStyleSheet(self._style)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)

    def say(self, text: str, *, alarm: bool = False) -> None:
        self.setText(text)
        self.setVisible(bool(text))
        style = "border: 2px solid #e66100; padding: 4px;" if alarm else self._style
        if style != self.styleSheet():
            self.setStyleSheet(style)

    def warn(self, text: str) -> None:
        self.say(text, alarm=True)


class Plot(FigureCanvasQTAgg):
    """A matplotlib figure of a fixed height, with one or more rows of axes."""

    def __init__(self, height: int, rows: int = 1) -> None:
        super().__init__(Figure(figsize=(3.4, height / 100), layout="constrained"))  # type: ignore[no-untyped-call]
        self.setFixedHeight(height)
        self._panels: list[Axes] = list(self.figure.subplots(rows, squeeze=False).flat)

    @contextmanager
    def redrawn(self) -> Iterator[list[Axes]]:
        for axes in self._panels:
            axes.clear()
        yield self._panels
        self.figure.canvas.draw()

    def wheelEvent(self, event: Any) -> None:  # noqa: N802
        event.ignore()  # so that the panel scrolls


class Table(QTableWidget):
    """A few rows of text, under headings with their tooltips."""

    def __init__(self, headings: Sequence[tuple[str, str]], height: int = 140) -> None:
        super().__init__(0, len(headings))
        for column, (heading, tooltip) in enumerate(headings):
            item = QTableWidgetItem(heading)
            item.setToolTip(tooltip)
            self.setHorizontalHeaderItem(column, item)
        header, numbers = self.horizontalHeader(), self.verticalHeader()
        if header is not None and numbers is not None:
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            numbers.setDefaultSectionSize(_ROW_HEIGHT)
            numbers.hide()
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setFixedHeight(height)

    def show_rows(self, rows: Sequence[Iterable[str]]) -> None:
        self.setRowCount(len(rows))
        for row, cells in enumerate(rows):
            for column, text in enumerate(cells):
                item = QTableWidgetItem(text)
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                self.setItem(row, column, item)
        self.show()

    def fit_rows(self, most: int) -> None:
        """Take just the height that the rows need, up to so many of them."""
        self.setFixedHeight(_ROW_HEIGHT * min(self.rowCount(), most) + 26)


def stack(parent: QWidget, *parts: QWidget | Sequence[QWidget], margin: int = 0) -> QVBoxLayout:
    """Lay parts out in a column. A sequence becomes one row."""
    column = QVBoxLayout(parent)
    column.setContentsMargins(margin, margin, margin, margin)
    for part in parts:
        if isinstance(part, QWidget):
            column.addWidget(part)
        else:
            row = QHBoxLayout()
            column.addLayout(row)
            for widget in part:
                row.addWidget(widget)
    return column


class Panel(FocusKeeper):
    """A column of controls that scrolls on a small screen."""

    def fill(self, *parts: QWidget | Sequence[QWidget], grow: QWidget | None = None) -> None:
        """Lay the parts out in a column. `grow` takes the room that is left over."""
        content = QWidget()
        column = stack(content, *parts, margin=8)
        column.addStretch(1)
        if grow:
            column.setStretchFactor(grow, 1000)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(370)
        self.guard_fields()

    def sizeHint(self) -> QSize:  # noqa: N802
        return QSize(430, 700)


def button(label: str, tooltip: str, on_click: Callable[[], None]) -> QPushButton:
    made = QPushButton(label)
    made.setToolTip(tooltip)
    made.clicked.connect(on_click)
    return made


def form(*fields: Widget) -> Container[Widget]:
    container = Container(widgets=fields)
    container.margins = (0, 0, 0, 0)
    container.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
    for box in container.native.findChildren(QComboBox):
        tame(box)
    return container


def tame(box: Any) -> None:
    """Keep a combo box from widening the dock, and from changing when the panel is scrolled."""
    box.wheelEvent = _pass_on
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)


def _pass_on(event: Any) -> None:
    event.ignore()


def offer(box: ComboBox, choices: Sequence[tuple[str, Any]], value: Any) -> None:
    """Set a box's choices and value without its signal firing."""
    with box.changed.blocked():
        box.choices = choices
        if choices:
            box.value = value


def plain_tooltip(text: str) -> str:
    """Return a tooltip that shows its text as it is, even if that looks like HTML."""
    return f"<p>{html.escape(text)}</p>"


def tissue_icon(picture: QPixmap) -> QIcon:
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)  # or Qt would tint the stain
    return icon
