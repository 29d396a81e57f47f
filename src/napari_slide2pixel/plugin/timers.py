"""Apart from the controls, so that opening a slide does not load their plotting library."""

from collections.abc import Callable

from qtpy.QtCore import QObject, QTimer


def after_a_pause(owner: QObject, milliseconds: int, action: Callable[[], None]) -> QTimer:
    """Return a timer that acts once, when it has not been started again for so long."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(action)
    return timer
