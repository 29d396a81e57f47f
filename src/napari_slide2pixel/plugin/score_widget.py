"""Open a slide, pick a model, score."""

from pathlib import Path

import numpy as np
from magicgui.widgets import ComboBox, LineEdit, SpinBox
from napari import Viewer

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.sources import model_tiling, read_card
from napari_slide2pixel.plugin.controls import Panel, Text, button, form, offer
from napari_slide2pixel.plugin.job_bar import JobBar
from napari_slide2pixel.plugin.model_field import ModelField
from napari_slide2pixel.plugin.paths import ask_for_file
from napari_slide2pixel.plugin.preferences import remember
from napari_slide2pixel.plugin.session import Session
from napari_slide2pixel.plugin.slide_view import Result, SlideView
from napari_slide2pixel.plugin.tissue_panel import TissuePanel
from napari_slide2pixel.plugin.top_tiles import ScoreLegend, TopTiles
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.scores import UNFAMILIAR
from napari_slide2pixel.slides.formats import SLIDE_SUFFIXES, ZARR_INDEX_FILES
from napari_slide2pixel.slides.pixel_size import parse_mpp
from napari_slide2pixel.slides.slide import Slide, open_slide
from napari_slide2pixel.tissue.plan import Tiling

MOST_TOP_TILES = 100


class ScoreWidget(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.session = Session.of(napari_viewer)
        self.open_button = button("Open slide…", "Choose a scanned slide.", self._ask_for_slide)
        self.slide_box = ComboBox(label="Slide", tooltip="The open slide to show and score.")
        self.mpp_edit = LineEdit(
            label="µm per pixel", tooltip="From the file. Type it if missing: about 0.5 at 20x."
        )
        self.model = ModelField(self.session)
        self.score_button = button("Score slide", "Score every tile of tissue.", self.score)
        self.tissue, self.job, self.coverage = (
            TissuePanel(self.session, self._tiling),
            JobBar(can_pause=True),
            Text(),
        )
        self.hint, self.headline, self.caption = Text(), Text(heading=True), Text()
        self.unfamiliar = Text()
        self.legend, self.pointer, self.top_tiles = ScoreLegend(), Text(" "), TopTiles()
        self.count_box = SpinBox(label="Top tiles", min=1, max=MOST_TOP_TILES)
        self._inputs = form(self.slide_box, self.mpp_edit)
        self._count = form(self.count_box)
        self.fill(
            self.open_button,
            self._inputs.native,
            self.model,
            self.tissue,
            self.score_button,
            self.job,
            self.hint,
            self.headline,
            self.unfamiliar,
            self.coverage,
            self.caption,
            self.legend,
            self.pointer,
            self._count.native,
            self.top_tiles,
        )
        self._running: tuple[SlideView, int, dict[Tile, float]] | None = None
        self._shown_slide: Slide | None = None

        self.slide_box.changed.connect(self.session.look_at)
        self.session.slide_changed.connect(self._clear_texts)
        self.session.model_chosen.connect(self._refresh)
        self.session.model_chosen.connect(self.tissue.retile)
        self.count_box.changed.connect(self._set_top_count)
        self.mpp_edit.native.editingFinished.connect(self._apply_pixel_size)
        self.top_tiles.chosen.connect(self.session.navigation.fly_to)
        self.job.ticked.connect(self._paint_progress)
        self.job.busy_changed.connect(self._refresh)
        self.session.changed.connect(self._refresh)
        self.session.hovered.connect(self._show_hovered)
        self._refresh()

    def open(self, path: Path) -> None:
        def work(progress: Progress) -> Slide:
            progress("Opening", 0, 0)
            slide = open_slide(path)
            np.asarray(slide.pyramid[-1])  # a flat file's overview is slow to make, once
            return slide

        def show(slide: Slide) -> None:
            self.session.show_slide(slide)

        self.job.start(work, show)

    def score(self) -> None:
        view, folder = self.session.current, self.session.model_folder
        if not (view and folder and self._apply_pixel_size()):
            return
        slide, before = view.slide, view.result
        try:
            card = read_card(folder, self.session.model_class)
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
            from napari_slide2pixel.scoring.score import score_slide

            model = shared_model(folder, card)
            _ = slide.content_hash  # read here, so that the window never has to
            scores = score_slide(
                slide,
                model,
                region=region,
                tissue=tissue,
                progress=progress,
                on_tile=so_far.__setitem__,
                in_view=lambda: view.in_view,
            )
            return Result(slide, folder, card, scores)

        def end(result: Result | None) -> None:
            self._running = None
            if result is not before:
                self.session.note_score_shown(slide)
            if not view.is_closed:
                self.session.set_result(view, result)

        view.in_view = self.session.navigation.in_view(view)
        self.session.set_result(view, None)
        view.is_scoring, self._running = True, (view, size, so_far)
        # A half-coloured slide could pass for a healthy one, so a failed run leaves no trace.
        self.job.start(work, end, view=view, on_failure=lambda: end(before))
        self.session.changed.emit()

    def _paint_progress(self) -> None:
        if self._running:
            view, size, so_far = self._running
            view.in_view = self.session.navigation.in_view(view)
            if so_far and not view.is_closed:
                self.session.note_score_shown(view.slide)
                view.show_scores(size, so_far.copy())

    def _tiling(self) -> Tiling:
        folder = self.session.model_folder
        return model_tiling(folder) if folder else Tiling()

    def _ask_for_slide(self) -> None:
        near = self.session.current.slide.path if self.session.current else None
        if path := ask_for_file(self, "slide", SLIDE_SUFFIXES + ZARR_INDEX_FILES, near):
            self.open(path)

    def _clear_texts(self) -> None:
        self.job.clear_message()
        self.pointer.setText(" ")

    def _set_top_count(self, count: int) -> None:
        self.session.top_count = count
        self.session.changed.emit()

    def _apply_pixel_size(self) -> bool:
        view, typed = self.session.current, self.mpp_edit.value.strip()
        if view and typed != _mpp_text(view.slide):
            try:
                mpp = parse_mpp(typed, "the pixel size box")
                slide = open_slide(view.slide.path, mpp=mpp, cropped=view.slide.cropped)
            except Slide2PixelError as error:
                self.job.fail(error)
                return False
            view.replace_slide(slide)
            self.tissue.retile()
            self.job.message.say("")
            self.session.look_at(view)
        return True

    def _show_hovered(self, score: float | None) -> None:
        shown = "not examined" if score is None else f"{score:.3f}"
        self.pointer.setText(f"Under the pointer: {shown}")

    def _refresh(self) -> None:
        session, idle = self.session, not self.job.is_busy
        view, result = session.current, session.result
        offer(self.slide_box, [(each.layer.name, each) for each in session.views], view)
        if (slide := view.slide if view else None) is not self._shown_slide:
            self._shown_slide = slide
            self.mpp_edit.value = _mpp_text(slide) if slide else ""
        ready = bool(view and not view.is_scoring and idle)
        self.open_button.setEnabled(idle)
        self.mpp_edit.enabled = ready
        self.score_button.setEnabled(ready and self.session.model_folder is not None)
        self.hint.say(self._next_step() if idle else "")
        for part in (self.pointer, self._count.native, self.top_tiles):
            part.setVisible(result is not None)
        self.legend.setVisible(bool(result or (view and view.is_scoring)))
        self.headline.say(_headline(result) if result else "")
        self.unfamiliar.say(UNFAMILIAR * bool(result and result.scores.is_unfamiliar), alarm=True)
        self.coverage.say(_coverage_text(result) if result else "")
        self.caption.say(result.card.caption() if result else "")
        with self.count_box.changed.blocked():
            self.count_box.value = session.top_count
        self.top_tiles.show_top(result, session.top_count, view.selected if view else None)

    def _next_step(self) -> str:
        if not (view := self.session.current):
            return "Open a slide with the button above, or try File > Open Sample > Slide2Pixel."
        if view.result or view.is_scoring:
            return ""
        if view.slide.unscorable:
            return f"This image can be viewed but not scored: it {view.slide.unscorable}."
        if view.slide.mpp is None:
            return (
                "This file does not give its pixel size. Type it above: about 0.5 for a 20x scan."
            )
        return "Press Score slide." if self.session.model_folder else "Choose a model."


def _headline(result: Result) -> str:
    score = result.scores.slide_score
    what = "PART of the slide, score" if result.scores.coverage.partial else "Slide score"
    text = f"{what} {score:.2f}: {result.card.call(score)}"
    if result.dismissed:
        text += f"\n{result.score_of[result.top(1)[0]]:.2f} without the dismissed tiles"
    return text


def _coverage_text(result: Result) -> str:
    coverage = result.scores.coverage
    if not coverage.unexamined.any():
        return "All of the tissue was examined."
    return f"{min(coverage.share, 0.99):.0%} of the tissue was examined. The rest is greyed out."


def _mpp_text(slide: Slide) -> str:
    return f"{slide.mpp:.4g}" if slide.mpp else ""
