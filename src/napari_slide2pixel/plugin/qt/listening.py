"""Widgets get deleted, and the state outlives them."""

import weakref
from collections.abc import Callable

from psygnal import SignalInstance
from qtpy.QtCore import QObject, QTimer
from qtpy.QtWidgets import QWidget


def listen(method: Callable[..., None], *signals: SignalInstance) -> None:
    """Call a Qt object's method on each of the signals, until Qt deletes that object.

    psygnal lets go only when Python frees the object, which may be long after a dock has closed.
    """
    reference = weakref.WeakMethod(method)

    def disconnect() -> None:
        if alive := reference():
            for signal in signals:
                signal.disconnect(alive)

    for signal in signals:
        signal.connect(method)
    owner: QObject = method.__self__  # type: ignore[attr-defined]
    owner.destroyed.connect(disconnect)


def after_deletion(widget: QWidget, action: Callable[[], None]) -> QObject:
    """Call `action` once a widget has been deleted, unless its whole window goes with it.

    `action` must not touch the widget. Delete the object that is returned to call this off.
    """
    window = widget
    while (parent := window.parentWidget()) is not None:
        window = parent
    timer = QTimer(window)
    timer.setSingleShot(True)
    timer.timeout.connect(action)
    widget.destroyed.connect(timer.start)
    return timer
