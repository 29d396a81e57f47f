"""Finding the parts of napari's window through Qt, as napari has no public names for them."""

from napari import Viewer
from qtpy.QtWidgets import QMainWindow, QWidget


def central_widget(viewer: Viewer) -> QWidget | None:
    """Return the middle of a viewer's window, which is found from any of its plugins' docks."""
    for docked in viewer.window.dock_widgets.values():
        widget = getattr(docked, "native", docked)
        while (parent := widget.parentWidget()) is not None:
            widget = parent
        if isinstance(widget, QMainWindow):
            return widget.centralWidget()
    return None


def canvas_widget(viewer: Viewer) -> QWidget | None:
    """Return the widget on which napari draws its layers."""
    central = central_widget(viewer)
    inside = central.findChildren(QWidget) if central is not None else []
    return next((widget for widget in inside if widget.inherits("QOpenGLWidget")), None)
