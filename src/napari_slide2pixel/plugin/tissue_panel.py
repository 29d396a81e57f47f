"""The part of the Score widget that previews, corrects and limits what will be scored."""

from collections.abc import Callable

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QGridLayout, QWidget

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin import overlays
from napari_slide2pixel.plugin.controls import Text, button, form, offer
from napari_slide2pixel.plugin.job_bar import JobBar
from napari_slide2pixel.plugin.session import Session
from napari_slide2pixel.plugin.shapes import REGION_KEY, annotations_of
from napari_slide2pixel.plugin.slide_view import TILES, TISSUE, SlideView
from napari_slide2pixel.plugin.timers import after_a_pause
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.tissue.mask import TissueMask, find_tissue
from napari_slide2pixel.tissue.plan import Tiling, plan_slide

_BRUSH_SCREEN_PIXELS = 40


class TissuePanel(QWidget):
    def __init__(self, session: Session, tiling: Callable[[], Tiling]) -> None:
        super().__init__()
        self.session, self._tiling = session, tiling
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
        self._quiet = after_a_pause(self, 200, self._show_tiles)
        self.region_box.changed.connect(self.retile, max_args=0)
        session.truth_edited.connect(self.retile)
        session.changed.connect(self._refresh)
        session.slide_changed.connect(self._follow_slide)
        self._refresh()

    def region(self, view: SlideView) -> Annotations | None:
        layer = self.region_box.value
        return None if layer == "" else annotations_of(layer, view.layer)

    def preview(self) -> None:
        if not (view := self.session.current):
            return
        if (layer := view.overlays.get(TISSUE)) is not None:
            layer.visible = True
            self.retile()
            return

        def show(tissue: TissueMask) -> None:
            view.show_tissue(tissue)
            view.overlays[TISSUE].events.paint.connect(self._on_paint)
            self.retile()

        slide = view.slide
        self.job.start(lambda progress: find_tissue(slide, progress=progress), show, view=view)

    def paint(self, mode: str) -> None:
        viewer, view = self.session.viewer, self.session.current
        if view and (layer := view.overlays.get(TISSUE)) is not None:
            viewer.layers.selection.active = layer
            layer.selected_label, layer.mode = overlays.CLEAR_TISSUE, mode
            cell = viewer.scene.camera.zoom * layer.scale[-1]
            layer.brush_size = max(1, round(_BRUSH_SCREEN_PIXELS / cell))

    def draw(self) -> None:
        if view := self.session.current:
            layer = self.session.viewer.add_shapes(
                name=f"{view.slide.name} region",
                ndim=2,
                units=view.layer.units,
                metadata={REGION_KEY: True},
            )
            layer.mode = "add_polygon_lasso"
            self.region_box.value = layer

    def put_pen_down(self) -> None:
        """Stop drawing, so that the next click selects a tile."""
        for layer in self.session.shapes_layers():
            layer.mode = "pan_zoom"

    def _follow_slide(self) -> None:
        self.job.clear_message()
        self.summary.say("")
        self.retile()

    def retile(self) -> None:
        self._quiet.start()

    def _on_paint(self) -> None:
        self.retile()

    def _previewed(self) -> SlideView | None:
        view = self.session.current
        layer = view.overlays.get(TISSUE) if view else None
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

        def work(progress: Progress) -> tuple[list[Tile], float]:
            plan = plan_slide(slide, tiling, region=region, tissue=tissue)
            return plan.grid, plan.coverage.share

        def show(outcome: tuple[list[Tile], float]) -> None:
            if view is self._previewed():
                view.show(TILES, overlays.frame_layer_data(outcome[0]))
                self.session.navigation.suit_zoom()
                self._refresh()
                self.summary.say(
                    f"{len(outcome[0])} tiles cover {outcome[1]:.0%} of the tissue (blue). "
                    "Tiles with pen marks (orange) are left out."
                )

        def show_none() -> None:
            view.remove(TILES)
            self._refresh()
            self.summary.say("")

        self.job.start(work, show, view=view, on_failure=show_none)

    def _refresh(self) -> None:
        view, layers, chosen = (
            self.session.current,
            self.session.shapes_layers(),
            self.region_box.value,
        )
        choices = [("The whole slide", ""), *((f"Only {layer.name}", layer) for layer in layers)]
        offer(self.region_box, choices, chosen if chosen in layers else "")
        self._form.native.setVisible(bool(layers))
        self.setEnabled(bool(view and not view.is_scoring))
        for part in (self.add_button, self.erase_button):
            part.setVisible(self._previewed() is not None)
        if not (view and TILES in view.overlays):
            self.summary.say("")
