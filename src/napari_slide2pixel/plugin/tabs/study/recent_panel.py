"""The offer to go on with a study that was read before."""

from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QWidget

from napari_slide2pixel.plugin.qt.controls import Text, button, plain_tooltip, stack
from napari_slide2pixel.plugin.state.recent import recent_studies

_LONGEST_NAME = 22


class RecentPanel(QWidget):
    """A button for each recent study. `chosen` is sent with its folder and its last slide."""

    chosen = Signal(object, str)

    def __init__(self) -> None:
        super().__init__()
        self.buttons: list[QPushButton] = []
        for path, slide in recent_studies().items():
            label = (
                f"{path.name[-_LONGEST_NAME:]}, at {slide[-_LONGEST_NAME:]}" if slide else path.name
            )
            go_on = partial(self._choose, path, slide)
            self.buttons.append(button(label.replace("&", "&&"), plain_tooltip(str(path)), go_on))
        stack(self, Text("Go on reading:" if self.buttons else ""), *self.buttons)

    def _choose(self, path: object, slide: str) -> None:
        self.chosen.emit(path, slide)
