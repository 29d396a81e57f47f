"""What every tab starts from."""

from contextlib import suppress
from typing import Any

from napari import Viewer

from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.qt.controls import Panel


class Tab(Panel):
    """A tab of the dock, which napari can also open as a dock of its own.

    While its dock is open and a scored slide is in front, N and Shift+N step through its foci,
    or its top tiles if it has none. U and Shift+U step through any patches that were not examined.

    Attributes:
        session: What is open and chosen. Follow its signals with `listen`.
        canvas: The layers, the camera and the keys.
    """

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.canvas = Canvas.of(napari_viewer)
        self.session = self.canvas.session
        self.canvas.keys.claim("N", self, self.next_tile, self._has_result)
        self.canvas.keys.claim("Shift-N", self, self.previous_tile, self._has_result)
        self.canvas.keys.claim("U", self, self.next_patch, self._has_patches)
        self.canvas.keys.claim("Shift-U", self, self.previous_patch, self._has_patches)

    def next_tile(self) -> None:
        self.canvas.navigation.step(1)

    def previous_tile(self) -> None:
        self.canvas.navigation.step(-1)

    def next_patch(self) -> None:
        self.canvas.navigation.step_patch(1)

    def previous_patch(self) -> None:
        self.canvas.navigation.step_patch(-1)

    def showEvent(self, event: Any) -> None:  # noqa: N802
        super().showEvent(event)
        self.canvas.keys.update_soon()

    def hideEvent(self, event: Any) -> None:  # noqa: N802
        super().hideEvent(event)
        # napari hides a widget before it takes it from its dock. As Python ends, the timer is gone.
        with suppress(RuntimeError):
            self.canvas.keys.update_soon()

    def _has_result(self) -> bool:
        return self.session.result is not None

    def _has_patches(self) -> bool:
        return bool(self.session.result and self.session.result.patches)
