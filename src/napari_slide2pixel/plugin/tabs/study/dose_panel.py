"""Scores by dose group, for one study at a time."""

from collections.abc import Sequence

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.plugin.qt.controls import Plot, Text, form, offer, stack
from napari_slide2pixel.reports.dose_plot import draw_cohort
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.statistics.trend import Cohort, cohorts_of


class DosePanel(QWidget):
    """The plot of scores by dose and its summary, for the chosen cohort."""

    def __init__(self) -> None:
        super().__init__()
        self.cohort_box = ComboBox(label="Study", tooltip="Sexes and time points are kept apart.")
        self.plot, self.summary = Plot(180), Text()
        self._form = form(self.cohort_box)
        stack(self, self._form.native, self.plot, self.summary)
        self._records: Sequence[SlideRecord] | None = None
        self._cohorts: list[Cohort] = []
        self.cohort_box.changed.connect(self._draw, max_args=0)

    def show_records(self, records: Sequence[SlideRecord] | None, chosen: str | None) -> None:
        """Show these slides' doses, or hide them for None. `chosen` brings its own study up."""
        if records != self._records:
            self._records, self._cohorts = records, cohorts_of(records or ())
        place = min(self.cohort_box.value or 0, max(len(self._cohorts) - 1, 0))
        for n, cohort in enumerate(self._cohorts if chosen else ()):
            place = n if any(record.name == chosen for record in cohort.records) else place
        offer(self.cohort_box, [(each.title, n) for n, each in enumerate(self._cohorts)], place)
        self._draw()

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._draw()

    def _draw(self) -> None:
        if not self.isVisible():
            return
        cohort = self._cohorts[self.cohort_box.value] if self._cohorts else None
        self._form.native.setVisible(cohort is not None)
        self.plot.setVisible(bool(cohort and cohort.logits))
        self.summary.say(cohort.summary() if cohort else "Hidden while you read blind.")
        if cohort and cohort.logits:
            with self.plot.redrawn() as (axes,):
                draw_cohort(axes, cohort)
