"""The single keys by which a study is read."""

from collections.abc import Callable, Mapping

from napari import Viewer
from qtpy.QtCore import QObject, Qt
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.plugin.canvas.layer_data import handed_over
from napari_slide2pixel.slides.slide import Slide


class ReadingKeys(QObject):
    """Shortcuts that work in the whole window while their tab shows. A text field keeps its keys.

    napari's tools for drawing have the same keys. While a layer other than a slide is selected,
    ours therefore work only inside the tab.
    """

    def __init__(
        self, tab: QWidget, viewer: Viewer, actions: Mapping[str, Callable[[], None]]
    ) -> None:
        super().__init__(tab)
        self._selection, self._shortcuts = viewer.layers.selection, []
        for key, action in actions.items():
            shortcut = QShortcut(QKeySequence(key), tab)
            shortcut.setAutoRepeat(False)
            shortcut.activated.connect(action)
            self._shortcuts.append(shortcut)
        changed, follow = self._selection.events.changed, self._follow_selection
        changed.connect(follow)
        self.destroyed.connect(lambda: changed.disconnect(follow))
        self._follow_selection()

    def set_enabled(self, is_enabled: bool) -> None:
        for shortcut in self._shortcuts:
            shortcut.setEnabled(is_enabled)

    def _follow_selection(self) -> None:
        context = Qt.ShortcutContext.WidgetWithChildrenShortcut
        if all(handed_over(layer, Slide) for layer in self._selection):
            context = Qt.ShortcutContext.WindowShortcut
        for shortcut in self._shortcuts:
            shortcut.setContext(context)
