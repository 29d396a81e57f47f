"""Keeping the keyboard's focus out of fields, so that a shortcut never types into one."""

from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QScrollArea,
    QSlider,
    QWidget,
)

_PAGE_KEYS = (Qt.Key.Key_PageDown, Qt.Key.Key_PageUp)
_ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)


class FocusKeeper(QScrollArea):
    """A panel whose fields take the focus only from a click or Tab, and return it on Enter."""

    def guard_fields(self) -> None:
        self._set_policy(Qt.FocusPolicy.ClickFocus)
        keys = _Keys(self)
        for each in (*self._fields(), *self.findChildren(QAbstractItemView)):
            if each.window() is self.window():  # not a combo box's open list
                each.installEventFilter(keys)
        for box in self.findChildren(QComboBox):
            box.activated.connect(self._take_focus)

    def focusNextPrevChild(self, forward: bool) -> bool:  # noqa: N802
        """Move the focus on Tab, but keep it when the focused control is disabled or hidden."""
        left = self.focusWidget()
        if left is not None and not (left.isEnabled() and left.isVisible()):
            left.clearFocus()
            if self.isVisible():
                self.setFocus()
            return True
        self._set_policy(Qt.FocusPolicy.StrongFocus)
        moved = super().focusNextPrevChild(forward)
        self._set_policy(Qt.FocusPolicy.ClickFocus)
        return moved

    def keyPressEvent(self, event: Any) -> None:  # noqa: N802
        if event.key() in _PAGE_KEYS:
            event.ignore()  # they step through slides, and do not scroll
        else:
            super().keyPressEvent(event)

    def _take_focus(self) -> None:
        self.setFocus()

    def _fields(self) -> list[QWidget]:
        return self.findChildren((QLineEdit, QAbstractSpinBox, QComboBox, QSlider))

    def _set_policy(self, policy: Qt.FocusPolicy) -> None:
        for field in self._fields():
            field.setFocusPolicy(policy)


class _Keys(QObject):
    """Hands the shortcuts on from a panel's fields and lists. Text fields keep their letters."""

    def eventFilter(self, control: Any, event: Any) -> bool:  # noqa: N802
        if event.type() not in (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride):
            return False
        key, is_press = event.key(), event.type() == QEvent.Type.KeyPress
        turns_page = key in _PAGE_KEYS and not isinstance(control, QAbstractItemView)
        panel = self.parent()
        if isinstance(panel, QWidget) and (turns_page or (is_press and key in _ENTER_KEYS)):
            panel.setFocus()
        if turns_page or _is_shortcut(control, event):
            event.ignore()
            return True
        return False


def _is_shortcut(control: QWidget, event: Any) -> bool:
    """Tell whether a key is a letter or a digit that the control has no use for."""
    key, with_control = event.key(), bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
    if isinstance(control, QLineEdit) or (isinstance(control, QComboBox) and control.isEditable()):
        return False
    if Qt.Key.Key_0 <= key <= Qt.Key.Key_9:
        return with_control or not isinstance(control, QAbstractSpinBox)
    return bool(Qt.Key.Key_A <= key <= Qt.Key.Key_Z) and not with_control  # Ctrl+C still copies
