"""The part of the Score widget that previews, corrects and limits what will be scored."""

from collections.abc import Callable

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QGridLayout, QWidget
from superqt.utils import qdebounced

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.canvas import overlays
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.shapes import annotations_of
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.qt.controls import Text, button, form, offer
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.amounts import examined_text
from napari_slide2pixel.tissue.coverage import Coverage
from napari_slide2pixel.tissue.mask import TissueMask, find_tissue
from napari_slide2pixel.tissue.plan import Tiling, plan_slide

_BRUSH_SCREEN_PIXELS = 40


class TissuePanel(QWidget):
    """Buttons that show the tissue and its tiles, paint the tissue, and draw a region to score."""

    def __init__(self, canvas: Canvas, tiling: Callable[[], Tiling]) -> None:
        super().__init__()
        self.canvas, self._tiling = canvas, tiling
        self.preview_button = button("Preview tissue", "See what will be scored.", self.preview)
        self.region_button = button("Draw region", "Score only a part of the slide.", self.draw)
        self.add_button = button(
            "Add tissue", "Paint tissue that was missed.", lambda: self.paint("paint")
        )
        self.erase_button = button(
            "Erase tissue", "Rub out a fold, dirt or another organ.", lambda: self.paint("erase")
        )
        self.region_box = ComboBox(label="Score", tooltip="Only tiles that touch these shapes.")
        self._form = form(self.region_box)
        self.job, self.summary = JobBar(), Text()
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        buttons = (self.preview_button, self.region_button, self.add_button, self.erase_button)
        for place, each in enumerate(buttons):
            layout.addWidget(each, *divmod(place, 2))
        for row, part in enumerate((self._form.native, self.job, self.summary), 2):
            layout.addWidget(part, row, 0, 1, 2)
        self._show_tiles_soon = qdebounced(self._show_tiles, timeout=200, parent=self)
        self.region_box.changed.connect(self.retile, max_args=0)
        session = canvas.session
        listen(self.retile, canvas.truth_edited)
        listen(self._follow_slide, session.current_changed)
        listen(
            self._refresh, session.current_changed, session.result_changed, canvas.layers_changed
        )
        self._refresh()

    def region(self, view: SlideView) -> Annotations | None:
        layer = self.region_box.value
        return None if layer == "" else annotations_of(layer, view.layer)

    def preview(self) -> None:
        if not (view := self.canvas.current):
            return
        if (layer := view.overlays.get(Role.TISSUE)) is not None:
            layer.visible = True
            self.retile()
            return

        def show(tissue: TissueMask) -> None:
            view.show_tissue(tissue)
            view.overlays[Role.TISSUE].events.paint.connect(self._on_paint)
            self.retile()

        slide = view.slide
        self.job.start(
            lambda progress: find_tissue(slide, progress=progress), show, slide=view.state
        )

    def paint(self, mode: str) -> None:
        viewer, view = self.canvas.viewer, self.canvas.current
        if view and (layer := view.overlays.get(Role.TISSUE)) is not None:
            layer.selected_label = overlays.CLEAR_TISSUE
            self.canvas.hand_tool(layer, mode)
            cell = viewer.scene.camera.zoom * layer.scale[-1]
            layer.brush_size = max(1, round(_BRUSH_SCREEN_PIXELS / cell))

    def draw(self) -> None:
        if view := self.canvas.current:
            layer = self.canvas.start_drawing(view, f"{view.slide.name} region", Role.REGION)
            self.region_box.value = layer

    def put_pen_down(self) -> None:
        """Stop drawing, so that the next click selects a tile."""
        for layer in self.canvas.views.shapes_here():
            layer.mode = "pan_zoom"

    def _follow_slide(self) -> None:
        self.job.clear_message()
        self.summary.say("")
        self.retile()

    def retile(self) -> None:
        self._show_tiles_soon()

    def _on_paint(self) -> None:
        self.retile()

    def _previewed(self) -> SlideView | None:
        view = self.canvas.current
        layer = view.overlays.get(Role.TISSUE) if view else None
        return view if layer is not None and layer.visible else None

    def _show_tiles(self) -> None:
        if not ((view := self._previewed()) and (tissue := view.tissue())):
            return
        slide, region = view.slide, self.region(view)
        try:
            tiling = self._tiling()
        except Slide2PixelError as error:
            self.job.fail(error)
            return

        def work(progress: Progress) -> tuple[list[Tile], Coverage]:
            plan = plan_slide(slide, tiling, region=region, tissue=tissue)
            return plan.grid, plan.coverage

        def show(planned: tuple[list[Tile], Coverage]) -> None:
            grid, share = planned[0], examined_text(planned[1].share)
            if view is not self._previewed():
                return
            if tiling.cells and region is None:  # the tiles have no bearing on what is examined
                view.remove(Role.TILES)
            else:
                view.show(Role.TILES, overlays.frame_layer_data(grid))
                self.canvas.navigation.suit_zoom()
            self._refresh()
            if tiling.cells:
                self.summary.say(
                    f"{share} of the tissue (blue) will be examined. "
                    "Glass, and what lies under pen marks (orange), is left out."
                )
            else:
                self.summary.say(
                    f"{len(grid)} tiles cover {share} of the tissue (blue). "
                    "Tiles with pen marks (orange) are left out."
                )

        def show_none() -> None:
            view.remove(Role.TILES)
            self._refresh()
            self.summary.say("")

        self.job.start(work, show, slide=view.state, on_failure=show_none)

    def _refresh(self) -> None:
        view, layers, chosen = (
            self.canvas.current,
            self.canvas.views.shapes_here(),
            self.region_box.value,
        )
        choices = [("The whole slide", ""), *((f"Only {layer.name}", layer) for layer in layers)]
        offer(self.region_box, choices, chosen if chosen in layers else "")
        self._form.native.setVisible(bool(layers))
        self.setEnabled(bool(view and not view.state.is_scoring))
        for part in (self.add_button, self.erase_button):
            part.setVisible(self._previewed() is not None)
        if not self._previewed():
            self.summary.say("")
