"""Open a slide, pick a model, score."""

from pathlib import Path

import numpy as np
from magicgui.widgets import ComboBox, LineEdit, SpinBox
from napari import Viewer

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.sources import model_tiling, read_card
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.qt.controls import Text, button, form, offer
from napari_slide2pixel.plugin.qt.dialogs import ask_for_file
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import after_deletion, listen
from napari_slide2pixel.plugin.state.preferences import remember
from napari_slide2pixel.plugin.state.result import Result, together
from napari_slide2pixel.plugin.tabs.score.foci_panel import FociPanel
from napari_slide2pixel.plugin.tabs.score.legend import ScoreLegend
from napari_slide2pixel.plugin.tabs.score.patches_panel import PatchesPanel
from napari_slide2pixel.plugin.tabs.score.summary import (
    coverage_text,
    headline,
    lesion_text,
    warning_text,
)
from napari_slide2pixel.plugin.tabs.score.tissue_panel import TissuePanel
from napari_slide2pixel.plugin.tabs.score.top_tiles import TopTiles
from napari_slide2pixel.plugin.tabs.shared.lesion_box import LesionBox
from napari_slide2pixel.plugin.tabs.shared.model_field import ModelField
from napari_slide2pixel.plugin.tabs.shared.tab import Tab
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.slides.formats import SLIDE_SUFFIXES, ZARR_INDEX_FILES
from napari_slide2pixel.slides.pixel_size import parse_mpp
from napari_slide2pixel.slides.slide import Slide, open_slide
from napari_slide2pixel.tissue.plan import Tiling

MOST_TOP_TILES = 100
_DEFAULT_TILING = Tiling(cells=32)
"""That of a model trained with the default settings, for a preview before one is chosen."""


class ScoreWidget(Tab):
    """The Score tab: it opens and scores a slide, and shows the call, the foci and top tiles."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.open_button = button("Open slide…", "Choose a scanned slide.", self._ask_for_slide)
        self.slide_box = ComboBox(label="Slide", tooltip="The open slide to show and score.")
        self.mpp_edit = LineEdit(
            label="µm per pixel", tooltip="From the file. Type it if missing: about 0.5 at 20x."
        )
        self.model = ModelField(self.session)
        self.score_button = button("Score slide", "Look for the lesion in the tissue.", self.score)
        self.tissue, self.job, self.coverage = (
            TissuePanel(self.canvas, self._tiling),
            JobBar(can_pause=True),
            Text(),
        )
        self.hint, self.headline, self.caption = Text(), Text(heading=True), Text()
        self.warning, self.lesion = Text(), Text()
        self.foci, self.patches = FociPanel(self.canvas), PatchesPanel(self.canvas)
        self.legend, self.pointer, self.top_tiles = ScoreLegend(self.session), Text(" "), TopTiles()
        self.count_box = SpinBox(label="Top tiles", min=1, max=MOST_TOP_TILES)
        self._inputs = form(self.slide_box, self.mpp_edit)
        self._count = form(self.count_box)
        self.lesion_box = LesionBox(self, self.session)
        self.fill(
            self.open_button,
            self._inputs.native,
            self.model,
            self.tissue,
            self.score_button,
            self.job,
            self.hint,
            self.lesion_box,
            self.headline,
            self.warning,
            self.lesion,
            self.coverage,
            self.foci,
            self.patches,
            self.caption,
            self.legend,
            self.pointer,
            self._count.native,
            self.top_tiles,
        )
        self._running: tuple[SlideView, int, dict[Tile, float]] | None = None
        self._shown_slide: Slide | None = None

        self.slide_box.changed.connect(self.canvas.look_at)
        self.count_box.changed.connect(self.session.set_top_count)
        self.mpp_edit.native.editingFinished.connect(self._apply_pixel_size)
        self.top_tiles.chosen.connect(self.canvas.navigation.fly_to)
        self.job.ticked.connect(self._paint_progress)
        self.job.busy_changed.connect(self._refresh)
        session = self.session
        listen(self._clear_texts, session.current_changed)
        listen(
            self._refresh,
            session.slides_changed,
            session.current_changed,
            session.slide_replaced,
            session.result_changed,
            session.selection_changed,
            session.dismissals_changed,
            session.model_chosen,
            session.top_count_changed,
            self.canvas.layers_changed,
        )
        listen(self.tissue.retile, session.model_chosen)
        listen(self._show_hovered, self.canvas.navigation.hovered)
        self._refresh()

    def open(self, path: Path) -> None:
        def work(progress: Progress) -> Slide:
            progress("Opening", 0, 0)
            slide = open_slide(path)
            np.asarray(slide.pyramid[-1])  # a flat file's overview is slow to make, once
            return slide

        def show(slide: Slide) -> None:
            self.canvas.show_slide(slide)

        self.job.start(work, show)

    def score(self) -> None:
        """Score the slide in front with the chosen model, in the background."""
        view, folder = self.canvas.current, self.session.model_folder
        if not (view and folder and self._apply_pixel_size()):
            return
        slide, before = view.slide, view.state.result
        try:
            card = read_card(folder, self.session.model_class)
            if self.session.lesion in card.lesion_names:  # its scores show as they come
                card = card.for_lesion(self.session.lesion)
            size = card.tiling.size_on(slide)
        except Slide2PixelError as error:
            self.job.fail(error)
            return
        remember(model=folder)
        so_far: dict[Tile, float] = {}
        self.tissue.put_pen_down()
        tissue, region = view.tissue(), self.tissue.region(view)

        def work(progress: Progress) -> Result:
            progress("Loading the model", 0, 0)
            from napari_slide2pixel.models.model import shared_model
            from napari_slide2pixel.scoring.score import score_lesions

            model = shared_model(folder, card)
            _ = slide.content_hash  # read here, so that the window never has to
            found = score_lesions(
                slide,
                model,
                region=region,
                tissue=tissue,
                progress=progress,
                on_tile=so_far.__setitem__,
                in_view=lambda: view.state.in_view,
            )
            cards = map(card.for_lesion, found)
            return together(
                [Result(slide, folder, own, found[own.lesion], tissue=tissue) for own in cards]
            )

        def give_up() -> None:
            if not view.state.is_closed:
                view.state.set_result(before)

        guard = after_deletion(self, give_up)

        def end(result: Result | None) -> None:
            guard.deleteLater()
            self._running = None
            if result is not before:
                self.session.reading.note_score_shown(slide.content_hash)
            if not view.state.is_closed:
                view.state.set_result(result)

        view.state.in_view = self.canvas.navigation.in_view(view)
        view.state.start_scoring()
        self._running = (view, size, so_far)
        # A half-coloured slide could pass for a healthy one, so a failed run leaves no trace.
        self.job.start(work, end, slide=view.state, on_failure=lambda: end(before))

    def _paint_progress(self) -> None:
        if self._running:
            view, size, so_far = self._running
            view.state.in_view = self.canvas.navigation.in_view(view)
            if so_far and not view.state.is_closed:
                self.session.reading.note_score_shown(view.slide.content_hash)
                view.show_scores(size, so_far.copy())

    def _tiling(self) -> Tiling:
        folder = self.session.model_folder
        return model_tiling(folder) if folder else _DEFAULT_TILING

    def _ask_for_slide(self) -> None:
        near = self.canvas.current.slide.path if self.canvas.current else None
        if path := ask_for_file(self, "slide", SLIDE_SUFFIXES + ZARR_INDEX_FILES, near):
            self.open(path)

    def _clear_texts(self) -> None:
        self.job.clear_message()
        self.pointer.setText(" ")

    def _apply_pixel_size(self) -> bool:
        view, typed = self.canvas.current, self.mpp_edit.value.strip()
        if view and typed != _mpp_text(view.slide):
            try:
                mpp = parse_mpp(typed, "the pixel size box")
                slide = open_slide(view.slide.path, mpp=mpp, cropped=view.slide.cropped)
            except Slide2PixelError as error:
                self.job.fail(error)
                return False
            view.state.replace_slide(slide)
            self.tissue.retile()
            self.job.message.say("")
            self.canvas.look_at(view)
        return True

    def _show_hovered(self, score: float | None) -> None:
        shown = "not examined" if score is None else f"{score:.3f}"
        self.pointer.setText(f"Under the pointer: {shown}")

    def _refresh(self) -> None:
        session, idle = self.session, not self.job.is_busy
        view, result = self.canvas.current, session.result
        offer(self.slide_box, [(each.layer.name, each) for each in self.canvas.views], view)
        if (slide := view.slide if view else None) is not self._shown_slide:
            self._shown_slide = slide
            self.mpp_edit.value = _mpp_text(slide) if slide else ""
        ready = bool(view and not view.state.is_scoring and idle)
        self.open_button.setEnabled(idle)
        self.mpp_edit.enabled = ready
        self.score_button.setEnabled(ready and self.session.model_folder is not None)
        self.hint.say(self._next_step() if idle else "")
        for part in (self.pointer, self._count.native, self.top_tiles):
            part.setVisible(result is not None)
        self.headline.say(headline(result) if result else "")
        self.lesion.say(lesion_text(result) if result else "")
        self.warning.warn(warning_text(result) if result else "")
        self.coverage.say(coverage_text(result) if result else "")
        self.caption.say(result.card.caption() if result else "")
        with self.count_box.changed.blocked():
            self.count_box.value = session.top_count
        self.top_tiles.show_top(result, session.top_count, view.state.selected if view else None)

    def _next_step(self) -> str:
        if not (view := self.canvas.current):
            return "Open a slide with the button above, or try File > Open Sample > Slide2Pixel."
        if view.state.result or view.state.is_scoring:
            return ""
        if view.slide.unscorable:
            return f"This image can be viewed but not scored: it {view.slide.unscorable}."
        if view.slide.mpp is None:
            return (
                "This file does not give its pixel size. Type it above: about 0.5 for a 20x scan."
            )
        return "Press Score slide." if self.session.model_folder else "Choose a model."


def _mpp_text(slide: Slide) -> str:
    return f"{slide.mpp:.4g}" if slide.mpp else ""
