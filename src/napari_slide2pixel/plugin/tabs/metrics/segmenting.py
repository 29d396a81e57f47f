"""Laying a segmenter's prediction on a slide, as a Labels layer that fills in."""

from collections.abc import Iterator, Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject

from napari_slide2pixel.explaining.explanation import SHRINK
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.canvas.layer_data import LayerData
from napari_slide2pixel.plugin.canvas.overlays import grid_shape, label_colours
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.canvas.tile_mosaic import Cell, mosaic_pyramid
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.reports.colours import CLASS_COLOURS
from napari_slide2pixel.segmenting.card import read_segmenter_card
from napari_slide2pixel.segmenting.segmentation import Segmentation


class _Unpacked(Mapping[Cell, NDArray[np.uint8]]):
    """Some finished tiles, each unpacked only when it is on screen."""

    def __init__(self, segmentation: Segmentation, cells: list[Cell]) -> None:
        self._segmentation, self._cells = segmentation, cells

    def __getitem__(self, cell: Cell) -> NDArray[np.uint8]:
        size = self._segmentation.size
        return self._segmentation.labels(Tile(cell[1] * size, cell[0] * size, size))

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)


class Segmenting(QObject):
    """Runs a segmenter over a slide, and paints its prediction. `job` shows the progress."""

    def __init__(self, canvas: Canvas, parent: QObject) -> None:
        super().__init__(parent)
        self._canvas, self.job = canvas, JobBar(can_pause=True)
        self._running_on: (
            tuple[SlideView, list[Segmentation], dict[Cell, NDArray[np.uint8]]] | None
        ) = None
        self._painted = -1
        self.job.ticked.connect(self._paint)
        listen(self.job.clear_message, canvas.session.current_changed)

    def segment(self, view: SlideView, folder: Path) -> None:
        slide, made, small = view.slide, list[Segmentation](), dict[Cell, NDArray[np.uint8]]()
        in_view = self._canvas.navigation.in_view(view)

        def work(progress: Progress) -> None:
            progress("Loading the segmenter", 0, 0)
            from napari_slide2pixel.segmenting.unet import shared_segmenter

            segmenter = shared_segmenter(folder, read_segmenter_card(folder).unet_sha256)
            made.append(segmentation := Segmentation(slide, segmenter, progress))
            tiles = sorted(segmentation.grid, key=lambda tile: not tile.box.meets(in_view))
            for done, tile in enumerate(tiles):
                progress("Segmenting", done, len(tiles))
                if (labels := segmentation.labels(tile)).any():
                    shrunk = labels[SHRINK // 2 :: SHRINK, SHRINK // 2 :: SHRINK].copy()
                    small[tile.y // tile.size, tile.x // tile.size] = shrunk

        def end(_: None) -> None:
            self._paint()
            if (layer := view.overlays.get(Role.PREDICTION)) is not None:
                layer.name = f"{slide.name} {Role.PREDICTION}"

        self._running_on, self._painted = (view, made, small), -1
        self.job.start(work, end, slide=view.state)

    def _paint(self) -> None:
        if not self._running_on:
            return
        view, made, small = self._running_on
        if made and len(small) != self._painted and not view.state.is_closed:
            if self._painted < 0:  # only now is there something to replace an earlier one with
                view.remove(Role.PREDICTION)
            self._painted, is_new = len(small), Role.PREDICTION not in view.overlays
            view.show(
                Role.PREDICTION, _layer_data(made[0], small.copy()), made[0].size / made[0].side
            )
            if is_new:  # what is not yet segmented would pass for healthy
                view.overlays[
                    Role.PREDICTION
                ].name = f"{view.slide.name} {Role.PREDICTION} (INCOMPLETE)"
                view.state.set_prediction(made[0])


def _layer_data(segmentation: Segmentation, small: dict[Cell, NDArray[np.uint8]]) -> LayerData:
    shape, tiles = (
        grid_shape(segmentation.slide, segmentation.size),
        _Unpacked(segmentation, list(small)),
    )
    levels = mosaic_pyramid(tiles, shape, segmentation.side, np.asarray, np.uint8(0), small)
    labels = range(1, len(segmentation.classes) + 1)
    options = {
        "colormap": label_colours(dict(zip(labels, cycle(CLASS_COLOURS), strict=False))),
        "features": {"class": ["no lesion predicted", *segmentation.classes]},
        "opacity": 0.35,
        "multiscale": True,
    }
    return levels, options, "labels"
