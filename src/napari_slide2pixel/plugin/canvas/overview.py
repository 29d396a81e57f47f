"""The whole slide in a corner of the canvas, with the field of view marked."""

from typing import Any

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QPainter, QPen
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.plugin.canvas.navigation import Navigation
from napari_slide2pixel.plugin.canvas.views import SlideViews
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.qt.slide_picture import SlidePicture

_SIDE, _MARGIN, _LEAST_FIELD = 150, 6, 6  # screen pixels


class Overview(SlidePicture):
    """An inset that shows while part of the slide is out of view. A click in it goes there."""

    def __init__(self, screen: QWidget, views: SlideViews, navigation: Navigation) -> None:
        super().__init__(screen)
        self._views, self._navigation, self._is_wanted = views, navigation, False
        self.field = QRectF()
        """The field of view, in level-0 pixels."""
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.hide()
        screen.installEventFilter(self)
        listen(self._refresh, navigation.moved)

    def set_wanted(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._refresh()

    def eventFilter(self, screen: Any, event: Any) -> bool:  # noqa: N802
        if event.type() == event.Type.Resize:
            self._refresh()
        return False

    def paintEvent(self, event: Any) -> None:  # noqa: N802
        super().paintEvent(event)
        field = self.to_widget(self.field)
        grow = max(0.0, _LEAST_FIELD - min(field.width(), field.height())) / 2
        with QPainter(self) as painter:
            painter.setPen(Qt.GlobalColor.darkGray)
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            painter.setPen(QPen(Qt.GlobalColor.black, 2))
            painter.drawRect(field.adjusted(-grow, -grow, grow, grow))

    def mousePressEvent(self, event: Any) -> None:  # noqa: N802
        point = self.to_slide(event.position())
        self._navigation.centre_on(point.x(), point.y())

    def mouseMoveEvent(self, event: Any) -> None:  # noqa: N802
        if self.rect().contains(event.position().toPoint()):
            self.mousePressEvent(event)

    def _refresh(self) -> None:
        view, screen = self._views.current, self.parentWidget()
        if not (view and self._is_wanted) or screen is None:
            self.hide()
            return
        scanned = QRectF(*view.slide.bounds)
        self.field = QRectF(*self._navigation.in_view(view))
        if self.field.contains(scanned):
            self.hide()
            return
        zoom = min(_SIDE, screen.width() / 3) / max(scanned.width(), scanned.height())
        self.resize((scanned.size() * zoom).toSize())
        self.move(screen.width() - self.width() - _MARGIN, _MARGIN)
        self.look_at(view.slide, scanned.center(), zoom)
        self.show()
        self.update()
