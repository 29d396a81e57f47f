"""The logits of the tiles that the experiments need, from a tile model or a cell model."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import torch

from napari_slide2pixel.geometry import Pixels, Tile
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.head import tile_logits
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.models.windows import CellValues, TileIndices
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.scoring.cells import CellScorer
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.tissue.plan import SlidePlan


def logits_of(
    plan: SlidePlan, model: Model, grids: Sequence[Sequence[Tile]], progress: Progress
) -> dict[Tile, float]:
    """Return the exact logits of tiles, which come in one list for each grid."""
    if not (tiles := [tile for grid in grids for tile in grid]):
        return {}
    if model.card.pooling:
        parts = [_InContext(plan, model, grid, progress) for grid in grids if grid]
        logits = np.concatenate([part.logits(part.cells) for part in parts])
    else:
        features = TileFeatures(plan.slide, tiles, model.encoder, Watcher(progress))
        logits = tile_logits(model.head, features.of())
    return dict(zip(tiles, logits.tolist(), strict=True))


def logit_with_pixels(plan: SlidePlan, model: Model, tile: Tile) -> Callable[[Pixels], float]:
    """Return the function that gives a tile's logit if it had other pixels."""
    engine, head = model.encoder.exact, model.head
    if not isinstance(head, CellHead):
        return lambda pixels: float(tile_logits(head, engine.features([pixels]))[0])
    context = _InContext(plan, model, [tile], no_progress)

    def logit(pixels: Pixels) -> float:
        cells = context.cells.copy()
        own = head.cells(torch.from_numpy(engine.features([pixels])))[:, 0].numpy()
        cells[context.own] = own - context.allowance
        return float(context.logits(cells)[0])

    return logit


class _InContext:
    """Some tiles of one grid, with the cells of their neighbours, into which windows reach."""

    def __init__(
        self, plan: SlidePlan, model: Model, tiles: Sequence[Tile], progress: Progress
    ) -> None:
        steps = list(product((-plan.size, 0, plan.size), repeat=2))
        near = {Tile(x + right, y + down, size) for x, y, size in tiles for right, down in steps}
        around = plan.with_cells(sorted(near.difference(tiles)))
        self._scorer = CellScorer(plan, model, [*tiles, *around], Watcher(progress))
        self.own: TileIndices = np.arange(len(tiles))
        self.cells, self.allowance = self._scorer.exact_cells(), self._scorer.allowance

    def logits(self, cells: CellValues) -> np.ndarray:
        return np.asarray(self._scorer.windows(cells)[self.own].max(axis=(1, 2)), float)
