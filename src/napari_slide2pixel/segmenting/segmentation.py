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
    """A segmenter's prediction for one slide, which can be used wherever annotations can.

    The tissue is found at once. Each tile is predicted when it is first needed.

    Args:
        slide: The slide to segment.
        segmenter: The segmenter, from `load_segmenter`.
        progress: Reports the search for tissue, with a stage's name, the steps done and the steps
            in all.

    Attributes:
        slide: As given.
        classes: The names of the lesion classes. Healthy tissue is not among them.
        grid: The tiles that are predicted: those at least a quarter tissue and free of pen.
        size: The side of a tile, in level-0 pixels.
        side: The side of a tile, in the segmenter's pixels.

    Raises:
        Slide2PixelError: The slide has no tissue or no usable pixel size.
    """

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
        """Whether every tile of the grid has been predicted."""
        return all(self._packed.values())

    def labels(self, tile: Tile) -> NDArray[np.uint8]:
        """Return the predicted class of each pixel of a tile.

        Args:
            tile: A tile of `grid`. Any other gives zeros.

        Returns:
            uint8 of shape (side, side), with 1 for the first of `classes`, and so on. Glass, pen
            and healthy tissue are 0.
        """
        if tile not in self._packed:
            return np.zeros((self.side, self.side), np.uint8)
        if (packed := self._packed[tile]) is None:
            pixels = require_whole(self.slide, tile, self.slide.read_tile(tile, self.side))
            labels = self._segmenter.labels(pixels)
            packed = self._packed[tile] = zlib.compress(labels.tobytes())
        return np.frombuffer(zlib.decompress(packed), np.uint8).reshape(self.side, self.side)

    def regions(self, progress: Progress = no_progress) -> list[Region]:
        """Predict every tile, and return the lesions' outlines, joined across tiles.

        Args:
            progress: Called with the name of a stage, the steps done and the steps in all. An
                exception raised in it stops the work.

        Returns:
            A region for each connected area, in level-0 pixels, simplified by less than one of the
            segmenter's pixels.
        """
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
