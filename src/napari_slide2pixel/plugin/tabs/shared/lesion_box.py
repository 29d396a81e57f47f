"""The choice among a model's lesions. All such boxes of a viewer show the same one."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import QSignalBlocker
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QComboBox, QLabel, QSizePolicy, QWidget

from napari_slide2pixel.plugin.qt.controls import stack, tame
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.results.lesions import colour_at


class LesionBox(QWidget):
    """Lists the lesions with their colours. It hides where there is only one.

    Args:
        parent: The tab that it is in.
        session: Holds the choice.
        lesions: Returns those to offer. By default they are those of the slide in front.
    """

    def __init__(
        self, parent: QWidget, session: Session, lesions: Callable[[], Sequence[str]] | None = None
    ) -> None:
        super().__init__(parent)
        self._session, self._lesions = session, lesions or self._of_the_slide
        self._offered: Sequence[str] = ()
        self.box = QComboBox()
        self.box.setToolTip("The lesion whose scores, foci and maps show. It holds in every tab.")
        self.box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        tame(self.box)
        stack(self, (QLabel("Lesion"), self.box))
        self.box.currentTextChanged.connect(session.choose_lesion)
        listen(
            self.refresh,
            session.lesion_changed,
            session.result_changed,
            session.current_changed,
            session.study_changed,
        )
        self.refresh()

    def refresh(self) -> None:
        lesions = self._lesions()
        with QSignalBlocker(self.box):
            if lesions != self._offered:
                self._offered = lesions
                self.box.clear()
                for place, name in enumerate(lesions):
                    (swatch := QPixmap(12, 12)).fill(QColor(*colour_at(place)))
                    self.box.addItem(QIcon(swatch), name)
            chosen = self._session.lesion
            self.box.setCurrentIndex(lesions.index(chosen) if chosen in lesions else 0)
        self.setHidden(len(lesions) < 2)

    def _of_the_slide(self) -> Sequence[str]:
        return self._session.result.card.lesion_names if self._session.result else ()
