"""Small parts that the widgets share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, Container, Widget
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)


class Text(QLabel):
    """Wraps, never widens the dock, hides when empty, and never reads its text as HTML."""

    def __init__(self, text: str = "", *, heading: bool = False) -> None:
        super().__init__(text)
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


class Panel(QScrollArea):
    """A column of controls that scrolls on a small screen."""

    def fill(self, *parts: QWidget | Sequence[QWidget]) -> None:
        """Stack the parts. A sequence becomes one row."""
        content = QWidget()
        column = QVBoxLayout(content)
        for part in parts:
            if isinstance(part, QWidget):
                column.addWidget(part)
            else:
                row = QHBoxLayout()
                column.addLayout(row)
                for widget in part:
                    row.addWidget(widget)
        column.addStretch()
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(370)

    def sizeHint(self) -> QSize:  # noqa: N802
        return QSize(390, 700)


def button(label: str, tooltip: str, on_click: Callable[[], None]) -> QPushButton:
    made = QPushButton(label)
    made.setToolTip(tooltip)
    made.clicked.connect(on_click)
    return made


def form(*fields: Widget) -> Container[Widget]:
    container = Container(widgets=fields)
    container.margins = (0, 0, 0, 0)
    container.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
    for box in container.native.findChildren(QComboBox):  # a long name must not widen the dock
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return container


def offer(box: ComboBox, choices: Sequence[tuple[str, Any]], value: Any) -> None:
    """Set a box's choices and value without its signal firing."""
    with box.changed.blocked():
        box.choices = choices
        if choices:
            box.value = value


def ask_for_file(
    parent: QWidget, what: str, suffixes: Sequence[str], near: Path | None
) -> Path | None:
    patterns = " ".join(f"*{case}" for suffix in suffixes for case in (suffix, suffix.upper()))
    start = str(near.parent) if near else ""
    chosen, _ = QFileDialog.getOpenFileName(
        parent, f"Open {what}", start, f"{what.capitalize()} ({patterns});;All files (*)"
    )
    return Path(chosen) if chosen else None
