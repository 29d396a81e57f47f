"""The single keys by which a study is read."""

from collections.abc import Callable, Mapping

from napari import Viewer
from qtpy.QtCore import QObject, Qt
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.plugin.canvas.layer_data import handed_over
from napari_slide2pixel.slides.slide import Slide

Actions = Mapping[str, Callable[[], None]]


class ReadingKeys(QObject):
    """Shortcuts that work in the whole window while their tab shows. A text field keeps its keys.

    napari's tools for drawing have the same keys. While a layer other than a slide is selected,
    ours therefore work only inside the tab, as those of `in_tab` always do. These may be held down.
    """

    def __init__(self, tab: QWidget, viewer: Viewer, actions: Actions, in_tab: Actions) -> None:
        super().__init__(tab)
        self._selection = viewer.layers.selection
        self._shortcuts, self._in_tab = (
            [_shortcut(tab, key, action) for key, action in own.items()]
            for own in (actions, in_tab)
        )
        for shortcut in self._shortcuts:
            shortcut.setAutoRepeat(False)
        changed, follow = self._selection.events.changed, self._follow_selection
        changed.connect(follow)
        self.destroyed.connect(lambda: changed.disconnect(follow))
        self._follow_selection()

    def set_enabled(self, is_enabled: bool) -> None:
        for shortcut in (*self._shortcuts, *self._in_tab):
            shortcut.setEnabled(is_enabled)

    def _follow_selection(self) -> None:
        context = Qt.ShortcutContext.WidgetWithChildrenShortcut
        if all(handed_over(layer, Slide) for layer in self._selection):
            context = Qt.ShortcutContext.WindowShortcut
        for shortcut in self._shortcuts:
            shortcut.setContext(context)


def _shortcut(tab: QWidget, key: str, action: Callable[[], None]) -> QShortcut:
    shortcut = QShortcut(QKeySequence(key), tab)
    shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
    shortcut.activated.connect(action)
    return shortcut
