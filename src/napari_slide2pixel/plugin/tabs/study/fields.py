"""Showing a study's fields: one from the gallery on its slide, or a control's beside the slide."""

from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.qt.controls import button
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.tabs.study.slides import StudySlides
from napari_slide2pixel.plugin.tabs.study.table import StudyTable
from napari_slide2pixel.runs.fields import Field, open_control
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.slides.slide import Slide


class StudyFields:
    """Moves the view to fields. `control_button` shows a control beside the table's slide."""

    def __init__(self, canvas: Canvas, table: StudyTable, slides: StudySlides, job: JobBar) -> None:
        self._canvas, self._table, self._slides, self._job = canvas, table, slides, job
        self._study: SavedStudy | None = None
        self._wanted: Field | None = None
        self.control_button = button(
            "Control (B)",
            "Show a control slide beside this one, or take it away.",
            self.toggle_control,
        )
        slides.shown.connect(self._go_to_wanted)

    def offer_controls_of(self, study: SavedStudy | None) -> None:
        self._study = study
        self.control_button.setEnabled(study is not None)

    def go_to(self, field: Field) -> None:
        """Open a field's slide, and fly to the field when that shows."""
        self._wanted = field
        self._table.go_to(field.record.name)
        self._go_to_wanted()

    def toggle_control(self) -> None:
        study, name, beside = self._study, self._table.name, self._canvas.beside
        if beside.is_open:
            beside.close()
        elif study and name:

            def show(found: tuple[Slide, Field]) -> None:
                slide, (x, y, size), control = found[0], found[1].square, found[1].record.name
                beside.show(slide, f"Control: {control}", (x + size / 2, y + size / 2))

            self._job.start(lambda progress: open_control(study, name), show)

    def _go_to_wanted(self) -> None:
        field, result, record = self._wanted, self._slides.result, self._slides.record
        if field and result and record and record.name == field.record.name:
            self._wanted = None
            if focus := next((each for each in result.foci if each.peak == field.place), None):
                self._canvas.navigation.fly_to_focus(focus)
            else:
                self._canvas.navigation.fly_to(field.place)
