"""A slide's predicted labels, computed tile by tile as they are asked for. Imports no torch."""

import zlib
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.annotations.tracing import traced
from napari_slide2pixel.annotations.truth import Centres, Truth
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.geometry import Mask, Tile
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.plan import Tiling, plan_slide
from napari_slide2pixel.tissue.reading import require_whole

if TYPE_CHECKING:
    from napari_slide2pixel.segmenting.unet import Segmenter

_LEAST_TISSUE = 0.25


class Segmentation(Truth):
    """Glass, pen and healthy tissue are all 0."""

    def __init__(
        self, slide: Slide, segmenter: "Segmenter", progress: Progress = no_progress
    ) -> None:
        card = segmenter.card
        self.slide, self._segmenter, self.side = slide, segmenter, card.tile_size
        self.classes = card.classes[1:]
        plan = plan_slide(slide, Tiling(self.side, card.mpp, _LEAST_TISSUE), progress=progress)
        self.size, self.grid = plan.size, plan.grid
        self._packed: dict[Tile, bytes | None] = dict.fromkeys(self.grid)

    @property
    def is_complete(self) -> bool:
        return all(self._packed.values())

    def labels(self, tile: Tile) -> NDArray[np.uint8]:
        """Return a tile of the grid: 1 for the first of `classes`, and so on."""
        if tile not in self._packed:
            return np.zeros((self.side, self.side), np.uint8)
        if (packed := self._packed[tile]) is None:
            pixels = require_whole(self.slide, tile, self.slide.read_tile(tile, self.side))
            labels = self._segmenter.labels(pixels)
            packed = self._packed[tile] = zlib.compress(labels.tobytes())
        return np.frombuffer(zlib.decompress(packed), np.uint8).reshape(self.side, self.side)

    def regions(self, progress: Progress = no_progress) -> list[Region]:
        """Return the predicted areas, joined across tiles, to within a pixel."""
        pieces: dict[str, list[BaseGeometry]] = defaultdict(list)
        for done, tile in enumerate(self.grid):
            progress("Segmenting", done, len(self.grid))
            labels = self.labels(tile)
            for label in np.unique(labels[labels > 0]):
                pieces[self.classes[label - 1]].append(traced(labels == label, tile.box))
        extras = {"properties": {"objectType": "annotation", "name": "predicted by a model"}}
        return [
            Region(part.simplify(0.75 * self.size / self.side), name, extras=extras)
            for name, own in pieces.items()
            for part in shapely.get_parts(shapely.union_all(own))
        ]

    def _contains(self, xs: Centres, ys: Centres, classes: set[str]) -> Mask:
        wanted = np.array([False, *(comparable(name) in classes for name in self.classes)])
        (columns, across), (rows, down) = (
            np.divmod(np.floor(each * self.side / self.size).astype(int), self.side)
            for each in (xs, ys)
        )
        mask = np.zeros((len(ys), len(xs)), bool)
        for row in np.unique(rows).tolist():
            for column in np.unique(columns).tolist():
                labels = self.labels(Tile(column * self.size, row * self.size, self.size))
                inside = labels[np.ix_(down[rows == row], across[columns == column])]
                mask[np.ix_(rows == row, columns == column)] = wanted[inside]
        return mask
