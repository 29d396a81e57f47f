"""Measuring a distance on the slide."""

from typing import Any

from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QPainter, QPen
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.plugin.canvas.navigation import Navigation
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.session import Session

_TICK = 6  # screen pixels


class Ruler(QWidget):
    """A clear sheet over the canvas, on which a drag measures. The wheel still zooms.

    napari measures only the shapes of a Shapes layer, which would be saved and compared as the
    reader's annotations. This line is in no layer.
    """

    def __init__(self, screen: QWidget, session: Session, navigation: Navigation) -> None:
        super().__init__(screen)
        self._session, self._navigation = session, navigation
        self._line = QLineF()
        """In level-0 pixels."""
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.resize(screen.size())
        self.hide()
        screen.installEventFilter(self)
        listen(self._follow_camera, navigation.moved)
        listen(self.clear, session.current_changed)

    @property
    def text(self) -> str:
        """The length of the line, or nothing where there is none."""
        state = self._session.current
        if not state or self._line.isNull():
            return ""
        if not state.slide.mpp:
            return f"{self._line.length():.0f} pixels"
        microns = self._line.length() * state.slide.mpp
        if round(microns) >= 1000:
            return f"{microns / 1000:.2f} mm"
        return f"{microns:.1f} µm" if microns < 100 else f"{microns:.0f} µm"

    def clear(self) -> None:
        self._line = QLineF()
        self.update()

    def eventFilter(self, screen: Any, event: Any) -> bool:  # noqa: N802
        if event.type() == event.Type.Resize:
            self.resize(screen.size())
        return False

    def mousePressEvent(self, event: Any) -> None:  # noqa: N802
        point = self._to_slide(event.position())
        self._line = QLineF(point, point)
        self.update()

    def mouseMoveEvent(self, event: Any) -> None:  # noqa: N802
        self._line.setP2(self._to_slide(event.position()))
        self.update()

    def mouseReleaseEvent(self, event: Any) -> None:  # noqa: N802
        self.mouseMoveEvent(event)

    def paintEvent(self, event: Any) -> None:  # noqa: N802
        if not (text := self.text):
            return
        start, end = self._to_screen(self._line.p1()), self._to_screen(self._line.p2())
        normal = QLineF(start, end).normalVector().unitVector()
        tick = (normal.p2() - normal.p1()) * _TICK
        lines = [QLineF(start, end), *(QLineF(at - tick, at + tick) for at in (start, end))]
        label = QRectF(self.fontMetrics().boundingRect(text)).adjusted(-4, -2, 4, 2)
        label.moveBottomLeft(end + QPointF(2 * _TICK, -2 * _TICK))
        label.moveRight(min(label.right(), self.width()))
        label.moveTop(max(label.top(), 0))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for colour, width in ((Qt.GlobalColor.white, 4), (Qt.GlobalColor.black, 2)):
                painter.setPen(QPen(colour, width))
                for line in lines:
                    painter.drawLine(line)
            painter.fillRect(label, Qt.GlobalColor.white)
            painter.drawText(label, Qt.AlignmentFlag.AlignCenter, text)

    def _follow_camera(self) -> None:
        self.update()

    def _to_slide(self, point: QPointF) -> QPointF:
        offset = (point - QRectF(self.rect()).center()) / self._navigation.zoom
        return QPointF(*self._navigation.centre) + offset

    def _to_screen(self, point: QPointF) -> QPointF:
        offset = (point - QPointF(*self._navigation.centre)) * self._navigation.zoom
        return QRectF(self.rect()).center() + offset
