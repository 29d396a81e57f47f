"""A second slide beside the canvas, at the canvas's magnification."""

from typing import Any

from napari import Viewer
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.plugin.canvas.navigation import Navigation
from napari_slide2pixel.plugin.canvas.window import central_widget
from napari_slide2pixel.plugin.qt.controls import Text, button, stack
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.qt.slide_picture import SlidePicture
from napari_slide2pixel.slides.slide import Slide

_WHEEL_STEP = 1.1


class Beside:
    """Opens and closes the pane that shows another slide, such as a control.

    Attributes:
        pane: The pane, while it is open.
    """

    def __init__(self, viewer: Viewer, navigation: Navigation) -> None:
        self._viewer, self._navigation = viewer, navigation
        self.pane: Pane | None = None

    @property
    def is_open(self) -> bool:
        return self.pane is not None

    def show(self, slide: Slide, caption: str, centre: tuple[float, float]) -> None:
        """Show a slide's plain H&E around (x, y) in its level-0 pixels, in place of any other."""
        if self.pane is None:
            central = central_widget(self._viewer)
            if central is None or (row := central.layout()) is None:
                raise Slide2PixelError("To see a second slide, open Slide2Pixel's dock first.")
            self.pane = Pane(self._navigation)
            self.pane.close_button.clicked.connect(self.close)
            self.pane.share_with(central)
            row.addWidget(self.pane)
        self.pane.show_slide(slide, caption, QPointF(*centre))

    def close(self) -> None:
        if self.pane is not None:
            pane, self.pane = self.pane, None
            pane.hide()
            pane.deleteLater()


class Pane(QWidget):
    """A slide that is dragged by itself, and zoomed with the canvas."""

    def __init__(self, navigation: Navigation) -> None:
        super().__init__()
        self._navigation, self._grip = navigation, QPointF()
        self.caption, self.warning, self.picture = Text(), Text(), SlidePicture()
        self.close_button = button("Close", "Give the room back to the slide.", self.hide)
        self.close_button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.close_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the keys stay where they work
        self.picture.setCursor(Qt.CursorShape.OpenHandCursor)
        column = stack(self, (self.caption, self.close_button), self.warning, self.picture)
        column.setStretchFactor(self.picture, 1)
        listen(self._follow_canvas, navigation.moved)

    def share_with(self, central: QWidget) -> None:
        """Take half of the middle of the window, whatever its size."""
        self.setFixedWidth(central.width() // 2)
        central.installEventFilter(self)

    def show_slide(self, slide: Slide, caption: str, centre: QPointF) -> None:
        self.caption.say(caption)
        self._look_at(slide, centre)

    def eventFilter(self, central: Any, event: Any) -> bool:  # noqa: N802
        if event.type() == event.Type.Resize:
            self.setFixedWidth(central.width() // 2)
        return False

    def mousePressEvent(self, event: Any) -> None:  # noqa: N802
        self._grip = event.position()

    def mouseMoveEvent(self, event: Any) -> None:  # noqa: N802
        picture, moved, self._grip = self.picture, event.position() - self._grip, event.position()
        if slide := picture.slide:
            centre = picture.centre - moved / picture.zoom
            x, y = min(max(centre.x(), 0), slide.width), min(max(centre.y(), 0), slide.height)
            self._look_at(slide, QPointF(x, y))

    def wheelEvent(self, event: Any) -> None:  # noqa: N802
        self._navigation.zoom_by(_WHEEL_STEP ** (event.angleDelta().y() / 120))

    def _follow_canvas(self) -> None:
        if slide := self.picture.slide:
            self._look_at(slide, self.picture.centre)

    def _look_at(self, slide: Slide, centre: QPointF) -> None:
        microns = self._navigation.microns_per_screen_pixel
        if microns and slide.mpp:
            self.warning.say("")
            self.picture.look_at(slide, centre, slide.mpp / microns)
        else:
            self.warning.warn("A pixel size is unknown, so the magnifications may differ.")
            self.picture.look_at(slide, centre, self._navigation.zoom)
