"""A widget that paints a part of a slide, which it reads off the GUI thread."""

import math
import queue
import threading
from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, QTimer
from qtpy.QtGui import QImage, QPainter
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.slides.slide import Slide

Rectangle = tuple[float, float, float, float]
"""Left, top, width and height, in level-0 pixels."""
_Answer = tuple[Slide, tuple[Pixels, Rectangle] | Exception | None]


class SlidePicture(QWidget):
    """Shows a slide around a point. The last picture stands in while the next is being read.

    Attributes:
        centre: The point in the middle of the widget, in level-0 pixels.
        zoom: Screen pixels to a level-0 pixel.
        fault: Why the slide could not be read.
    """

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.slide: Slide | None = None
        self.centre, self.zoom, self.fault = QPointF(), 1.0, ""
        self._picture: tuple[QImage, QRectF] | None = None
        self._answers: queue.SimpleQueue[_Answer] = queue.SimpleQueue()
        self._is_stale = self._is_reading = False
        self._timer = QTimer(self)
        self._timer.setInterval(30)
        self._timer.timeout.connect(self._poll)

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive()

    def look_at(self, slide: Slide, centre: QPointF, zoom: float) -> None:
        if (slide, centre, zoom) == (self.slide, self.centre, self.zoom):
            return
        if slide is not self.slide:
            self._picture, self.fault = None, ""
        self.slide, self.centre, self.zoom = slide, centre, zoom
        self._read_soon()

    def to_slide(self, point: QPointF) -> QPointF:
        return self.centre + (point - QRectF(self.rect()).center()) / self.zoom

    def to_widget(self, box: QRectF) -> QRectF:
        corner = (box.topLeft() - self.centre) * self.zoom + QRectF(self.rect()).center()
        return QRectF(corner, box.size() * self.zoom)

    def resizeEvent(self, event: Any) -> None:  # noqa: N802
        self._read_soon()

    def paintEvent(self, event: Any) -> None:  # noqa: N802
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            if self.fault:
                painter.setPen(Qt.GlobalColor.white)
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, self.fault)
            elif self._picture:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawImage(self.to_widget(self._picture[1]), self._picture[0])

    def _read_soon(self) -> None:
        self._is_stale = True
        if not self._timer.isActive():
            self._timer.start()
        self.update()

    def _poll(self) -> None:
        if not self._answers.empty():
            self._is_reading = False
            self._take(*self._answers.get())
        if self._is_reading:
            return
        if self._is_stale and self.slide:
            self._is_stale, self._is_reading = False, True
            corner = self.to_slide(QPointF())
            seen = (corner.x(), corner.y(), self.width() / self.zoom, self.height() / self.zoom)
            asked = (self.slide, seen, self.zoom * self.devicePixelRatioF(), self._answers)
            threading.Thread(target=_answer, args=asked, name="slide2pixel", daemon=True).start()
        else:
            self._timer.stop()

    def _take(self, slide: Slide, read: tuple[Pixels, Rectangle] | Exception | None) -> None:
        if slide is not self.slide:
            return
        self._picture, self.fault = None, ""
        if isinstance(read, Exception):
            self.fault = f"This slide cannot be shown. {read}"
        elif read:
            pixels, box = read
            self._picture = image_of(pixels), QRectF(*box)
        self.update()


def image_of(pixels: Pixels) -> QImage:
    """Return RGB pixels as an image that owns its memory."""
    packed, (height, width) = pixels.tobytes(), pixels.shape[:2]
    return QImage(packed, width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def _answer(
    slide: Slide, seen: Rectangle, zoom: float, answers: queue.SimpleQueue[_Answer]
) -> None:
    try:
        answers.put((slide, _read(slide, seen, zoom)))
    except Exception as error:  # whatever it is, or the widget would wait for ever
        answers.put((slide, error))


def _read(slide: Slide, seen: Rectangle, zoom: float) -> tuple[Pixels, Rectangle] | None:
    """Read what is seen from the levels that napari shows, so that the colours are the same."""
    levels = slide.display_pyramid
    fine_enough = [level for level in levels if level.shape[1] >= 0.75 * zoom * slide.width]
    level = fine_enough[-1] if fine_enough else levels[0]
    rows, columns = level.shape[:2]
    across, down = slide.width / columns, slide.height / rows
    x, y, width, height = seen
    left, right = max(0, math.floor(x / across)), min(columns, math.ceil((x + width) / across))
    top, bottom = max(0, math.floor(y / down)), min(rows, math.ceil((y + height) / down))
    if left >= right or top >= bottom:
        return None
    box = (left * across, top * down, (right - left) * across, (bottom - top) * down)
    return np.asarray(level[top:bottom, left:right]), box
