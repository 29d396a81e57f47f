"""Saving the present view as a figure, or adding it to the report."""

from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QFileDialog, QWidget

from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.qt.controls import Text, button, stack
from napari_slide2pixel.plugin.qt.dialogs import unused
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.reports.figures import FIGURES_FOLDER, caption_of, save_figure
from napari_slide2pixel.review.verdicts import ReviewedSlide

_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".pdf")


class FigurePanel(QWidget):
    """The buttons that make a print of what is on screen, with a scale bar and a caption."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas = canvas
        self._slide: ReviewedSlide | None = None
        self.outlines_box, self.caption, self.job = QCheckBox("With outlines"), Text(), JobBar()
        self.outlines_box.setChecked(True)
        self.add_button = button("Add to report", "The report shows it from now on.", self._add)
        self.save_button = button("Save view…", "At 300 dpi, as PNG, TIFF, JPEG or PDF.", self._ask)
        buttons = (self.outlines_box, self.add_button, self.save_button)
        stack(self, buttons, self.caption, self.job).addStretch()
        listen(self.job.clear_message, canvas.session.current_changed)

    def show_slide(self, slide: ReviewedSlide | None) -> None:
        """Follow the slide in front, or None while it is hidden: the caption has its dose."""
        self._slide = slide
        self.caption.say(caption_of(slide) if slide else "Open a slide whose score shows.")
        for each in (self.add_button, self.save_button):
            each.setEnabled(slide is not None)

    def _add(self) -> None:
        if (state := self._canvas.session.current) and state.study and not self.job.is_busy:
            folder = state.study.results.path / FIGURES_FOLDER
            taken = (int(file.stem) for file in folder.glob("*.png") if file.stem.isdecimal())
            self._save(folder / f"{max(taken, default=0) + 1:03d}.png")

    def _ask(self) -> None:
        kinds = f"Pictures ({' '.join(f'*{suffix}' for suffix in _SUFFIXES)})"
        chosen, _ = QFileDialog.getSaveFileName(self, "Save the view", "figure.png", kinds)
        if chosen:
            is_known = Path(chosen).suffix.lower() in _SUFFIXES
            self._save(Path(chosen) if is_known else unused(Path(f"{chosen}.png")))

    def _save(self, path: Path) -> None:
        if not (self._slide and (view := self._canvas.current)):
            return
        result, caption = view.state.result, caption_of(self._slide)
        foci = result.standing_foci if result and self.outlines_box.isChecked() else ()
        slide, box = view.slide, self._canvas.navigation.in_view(view)
        outlines = [focus.outline for focus in foci]
        lesion = (result.card.lesion, result.card.chosen) if result else ("", 0)
        self.job.start(
            lambda progress: save_figure(path, slide, box, caption, outlines, *lesion),
            lambda _: self.job.message.say(f"Saved {path}"),
        )
