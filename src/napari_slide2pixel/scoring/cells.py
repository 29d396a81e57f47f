"""A cell model at work on a slide."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.familiarity import SAMPLE_TILES, sample_rows
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.models.windows import CellGrid, CellValues, TileIndices, fewest_cells
from napari_slide2pixel.results.foci import Foci
from napari_slide2pixel.scoring import screening
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.scoring.outlining import Outliner
from napari_slide2pixel.scoring.readouts import cell_logits, checksums
from napari_slide2pixel.scoring.screens import Screen
from napari_slide2pixel.tissue.plan import SlidePlan


@dataclass(frozen=True)
class ScoredCells:
    """Each tile's logit, how far off that may be, and the foci."""

    logits: NDArray[np.float64]
    slack: NDArray[np.float64]
    """0 where the logit is exact."""
    foci: Foci


class CellScorer:
    """Scores the tiles of one grid for one lesion. Cells are computed when first needed.

    The pass that computes them serves all of the model's lesions: see `for_lesion`.
    """

    def __init__(
        self, plan: SlidePlan, model: Model, tiles: Sequence[Tile], watcher: Watcher | None = None
    ) -> None:
        self._plan, self._model, self._watcher = plan, model, watcher or Watcher()
        self.grid = CellGrid(tiles, plan.examined_cells(tiles))
        readout = cell_logits(plan, model)
        self.precise = TileFeatures(plan.slide, tiles, model.encoder, self._watcher, None, readout)
        self.sample = familiar_sample(self.grid.examined.mean(axis=(1, 2)))
        """The tiles that stand for the slide. They are always computed exactly."""
        self._choose(model.card.chosen)

    def for_lesion(self, place: int) -> "CellScorer":
        other = copy.copy(self)
        other._choose(place)
        return other

    def _choose(self, place: int) -> None:
        self._place, plan, pooling = place, self._plan, self._model.card.lesions[place].pooling
        assert pooling
        self.allowance = pooling.growth.allowance(plan.tissue_tiles) if pooling.growth else 0.0
        """What is taken off every logit, for the slide's size."""
        healthy = pooling.healthy_logit - self.allowance
        self.pooling = pooling.model_copy(update={"healthy_logit": healthy})
        self.outliner = Outliner(plan.slide, self.grid, self.pooling)

    def rough(self, screen: Screen) -> TileFeatures:
        slide, engine = self._plan.slide, (screen.key, screen.engine)
        return TileFeatures(
            slide, self.grid.tiles, self._model.encoder, self._watcher, engine, screen.readout
        )

    def exact_cells(
        self, indices: TileIndices | None = None, stage: str = "Scoring tiles"
    ) -> CellValues:
        return self.as_cells(self.precise.of(indices, stage))

    def sample_features(self) -> Features:
        return self._means(self.sample)[:, 0]

    def peak_features(self, foci: Foci) -> Features:
        """Return for each focus the features of the best square of blocks in its peak's tile."""
        index = {tile: n for n, tile in enumerate(self.grid.tiles)}
        rows = np.array([index[focus.peak_tile] for focus in foci.found], np.intp)
        return self._means(rows)[:, 1 + self._place]

    def _means(self, indices: TileIndices) -> Features:
        lesions = len(self._model.card.lesions)
        is_stale = self.precise.of(indices)[:, -1] != checksums(self.grid.examined[indices])
        self.precise.forget(indices[is_stale])  # they were cached with another tissue mask
        means = self.precise.of(indices)[:, lesions * self.grid.side**2 : -1]
        return means.reshape(len(indices), 1 + lesions, self._model.encoder.features)

    def windows(self, cells: CellValues) -> CellValues:
        return self.grid.windows(cells, self.pooling.window, self.pooling.healthy_logit)

    def tile_logits_alone(
        self, indices: Sequence[int] | TileIndices, rows: Features
    ) -> screening.Logits:
        return self.logits_alone(indices, self.as_cells(rows))

    def logits_alone(
        self, indices: Sequence[int] | TileIndices, cells: CellValues
    ) -> screening.Logits:
        """Return the logits of tiles from their own cells, as if they had no neighbours."""
        size = self._plan.size
        apart = [Tile(2 * size * n, 0, size) for n in range(len(cells))]
        grid = CellGrid(apart, self.grid.examined[indices])
        windows = grid.windows(cells, self.pooling.window, self.pooling.healthy_logit)
        return np.asarray(windows.max(axis=(1, 2)), float)

    def score_exactly(self) -> ScoredCells:
        cells = self.exact_cells()
        return self.outlined(cells, self.windows(cells), np.zeros(len(cells)))

    def outlined(
        self, cells: CellValues, windows: CellValues, slack: NDArray[np.float64]
    ) -> ScoredCells:
        foci = self.outliner.foci(cells, windows)
        return ScoredCells(windows.max(axis=(1, 2)).astype(float), slack, foci)

    def as_cells(self, rows: Features) -> CellValues:
        """Return this lesion's logits, from the rows of a readout."""
        side = self.grid.side
        own = rows[:, self._place * side**2 :][:, : side**2]
        return own.reshape(-1, side, side) - np.float32(self.allowance)


def familiar_sample(examined_shares: NDArray[np.floating], size: int = SAMPLE_TILES) -> TileIndices:
    """Return a seeded sample of the fuller tiles. Slivers would make any slide look strange."""
    fuller = np.flatnonzero(examined_shares >= examined_shares.max() / 2)
    return fuller[sample_rows(len(fuller), size)]


@dataclass(frozen=True)
class TileInContext:
    """One tile of a cell model, scored together with its neighbours."""

    logit: float
    window_weights: NDArray[np.float32]
    """What each of its own cells counts for in its best window."""
    smoothed: NDArray[np.float32]
    """Its cells' smoothed logits, and NaN where they are not examined."""


def score_in_context(plan: SlidePlan, model: Model, tile: Tile) -> TileInContext:
    """Score a tile that may lie on any grid. One with no tissue at all is taken whole."""
    steps = [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]
    around = [Tile(tile.x + x * tile.size, tile.y + y * tile.size, tile.size) for x, y in steps]
    scorer = CellScorer(plan, model, [tile, *plan.with_cells(around)])
    grid, window, own = scorer.grid, scorer.pooling.window, np.zeros(1, np.intp)
    if not grid.examined[0].any():
        grid.examined[0] = True
    cells = scorer.exact_cells()
    windows = scorer.windows(cells)[0]
    centre = divmod(int(windows.argmax()), grid.side)
    down, across = (np.abs(np.arange(grid.side) - at) <= window // 2 for at in centre)
    count = max(grid.sums(grid.examined, own, window)[0][centre], fewest_cells(window))
    weights = (np.outer(down, across) & grid.examined[0]) / np.float32(count)
    return TileInContext(float(windows.max()), weights, scorer.outliner.smoothed(cells, own)[0])
