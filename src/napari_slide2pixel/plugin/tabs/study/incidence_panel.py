"""The readers' findings by dose group, with their tests."""

from collections.abc import Sequence

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.plugin.qt.controls import Table, Text, form, offer, stack
from napari_slide2pixel.review.incidence import Incidence, incidences
from napari_slide2pixel.review.tables import COUNTING_NOTE, TESTS_NOTE
from napari_slide2pixel.review.verdicts import ReviewedSlide


class IncidencePanel(QWidget):
    """The incidence table of one cohort and finding."""

    def __init__(self) -> None:
        super().__init__()
        self.finding_box = ComboBox(tooltip="Sexes, organs and findings are never pooled.")
        self.summary, self.table, self.note = Text(), Table([]), Text()
        self.note.setToolTip(TESTS_NOTE)
        self._form = form(self.finding_box)
        stack(self, self._form.native, self.summary, self.table, self.note).addStretch()
        self._slides: Sequence[ReviewedSlide] | None = None
        self._found: list[Incidence] = []
        self.finding_box.changed.connect(self._show, max_args=0)

    def show_slides(self, slides: Sequence[ReviewedSlide] | None) -> None:
        """Count these slides' verdicts, or hide them for None."""
        self._slides = slides
        self._count()

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._count()

    def _count(self) -> None:
        if self.isVisible():
            chosen = self._found[self.finding_box.value].title if self._found else None
            self._found = [each for each in incidences(self._slides or ()) if each.readers]
            titles = [each.title for each in self._found]
            place = titles.index(chosen) if chosen in titles else 0
            offer(self.finding_box, [(title, n) for n, title in enumerate(titles)], place)
            self._show()

    def _show(self) -> None:
        for part in (self._form.native, self.table, self.note):
            part.setVisible(bool(self._found))
        if not self._found:
            is_hidden = self._slides is None
            self.summary.say("Hidden while you read blind." if is_hidden else "No verdict yet.")
            return
        found = self._found[self.finding_box.value]
        table = found.table().reset_index(names=f"{found.cohort.unit}s")
        self.table.setColumnCount(len(table.columns))
        self.table.setHorizontalHeaderLabels(list(table.columns))
        self.table.show_rows(table.astype(str).to_numpy().tolist())
        self.table.fit_rows(len(table))
        self.summary.say(found.summary())
        counted = f"Counted: {'; '.join(found.readers)}."
        self.note.say(f"{counted} {COUNTING_NOTE} The tests are one-sided and uncorrected.")
