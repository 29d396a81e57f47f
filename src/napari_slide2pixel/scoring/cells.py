"""Scoring a slide cell by cell, with screening where that is faster."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.encoders.runtimes.engine import Engine, Features
from napari_slide2pixel.geometry import Mask, Tile
from napari_slide2pixel.models.familiarity import SAMPLE_TILES, sample_rows
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.models.windows import CellGrid, CellValues, TileIndices, fewest_cells
from napari_slide2pixel.results.foci import Foci
from napari_slide2pixel.scoring import screening
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.scoring.outlining import Outliner
from napari_slide2pixel.scoring.readouts import cell_logits
from napari_slide2pixel.tissue.plan import SlidePlan


@dataclass(frozen=True)
class ScoredCells:
    """Each tile's logit, whether that is exact, and the foci."""

    logits: NDArray[np.float64]
    exact: Mask
    foci: Foci


class CellScorer:
    """A cell model at work on the tiles of one grid. Cells are computed when first needed."""

    def __init__(
        self, plan: SlidePlan, model: Model, tiles: Sequence[Tile], watcher: Watcher | None = None
    ) -> None:
        assert model.card.pooling
        self._plan, self._model, pooling = plan, model, model.card.pooling
        self.allowance = pooling.growth.allowance(plan.tissue_tiles) if pooling.growth else 0.0
        """What is taken off every logit, for the slide's size."""
        healthy = pooling.healthy_logit - self.allowance
        self.pooling = pooling.model_copy(update={"healthy_logit": healthy})
        self._watcher = watcher or Watcher()
        self.grid = CellGrid(tiles, plan.examined_cells(tiles))
        self.outliner = Outliner(plan.slide, self.grid, self.pooling)
        self.precise = self._features(None)
        self.sample = familiar_sample(self.grid.examined.mean(axis=(1, 2)))
        """The tiles that stand for the slide. They are always computed exactly."""

    def exact_cells(
        self, indices: TileIndices | None = None, stage: str = "Scoring tiles"
    ) -> CellValues:
        return self._as_cells(self.precise.of(indices, stage))

    def sample_features(self) -> Features:
        return np.hsplit(self.precise.of(self.sample)[:, self.grid.side**2 :], 2)[0]

    def peak_features(self, foci: Foci) -> Features:
        """Return for each focus the features of the best square of blocks in its peak's tile."""
        index = {tile: n for n, tile in enumerate(self.grid.tiles)}
        rows = np.array([index[focus.peak_tile] for focus in foci.found], np.intp)
        return np.hsplit(self.precise.of(rows)[:, self.grid.side**2 :], 2)[1]

    def windows(self, cells: CellValues) -> CellValues:
        return self.grid.windows(cells, self.pooling.window, self.pooling.healthy_logit)

    def tile_logits_alone(
        self, indices: Sequence[int] | TileIndices, rows: Features
    ) -> screening.Logits:
        """Return the logits of tiles from their own cells, as if they had no neighbours."""
        size = self._plan.size
        apart = [Tile(2 * size * n, 0, size) for n in range(len(rows))]
        grid = CellGrid(apart, self.grid.examined[indices])
        windows = grid.windows(
            self._as_cells(rows), self.pooling.window, self.pooling.healthy_logit
        )
        return np.asarray(windows.max(axis=(1, 2)), float)

    def score(self, screen: tuple[object, Engine] | None) -> ScoredCells:
        """Score all tiles: exactly, or roughly and then exactly where it matters."""
        if screen and (screened := self._screened(self._features(screen))):
            return screened
        cells = self.exact_cells()
        return self._outlined(cells, self.windows(cells), np.ones(len(cells), bool))

    def _screened(self, rough: TileFeatures) -> ScoredCells | None:
        """Keep the promise of screening, with the exact path's foci; None if it cannot pay."""
        grid, sample = self.grid, self.sample
        known = np.full(len(grid.tiles), np.nan)
        known[sample] = self.tile_logits_alone(sample, self.precise.of(sample, "Confirming tiles"))
        first_look = self.tile_logits_alone(sample, rough.of(sample, "Screening tiles"))
        doubtful = screening.could_be_off(*screening.corrected(first_look, known[sample]))
        if doubtful.mean() > screening.MOST_CONFIRMED:
            return None

        rows = rough.of(None, "Screening tiles")
        if not np.isfinite(rows).all():  # half precision can overflow
            return None
        alone, rough_cells = self.tile_logits_alone(grid.all, rows), self._as_cells(rows)
        while True:
            is_known = ~np.isnan(known)
            estimates, margin = screening.corrected(alone, known)
            cells = rough_cells + np.float32(np.mean(estimates - alone))
            cells[is_known] = self.exact_cells(np.flatnonzero(is_known))
            windows = self.windows(cells)
            is_settled, needed = self._in_doubt(windows, is_known, margin)
            if not needed.size:
                scored = self._outlined(cells, windows, is_settled)
                # An outline depends on no cell beyond the tiles that touch it.
                on_foci = {tile for focus in scored.foci.found for tile in focus.tile_logits}
                beside = grid.neighbours(np.flatnonzero([tile in on_foci for tile in grid.tiles]))
                if not (needed := beside[~is_known[beside]]).size:
                    return scored
            known[needed] = self.tile_logits_alone(
                needed, self.precise.of(needed, "Confirming tiles")
            )

    def _in_doubt(
        self, windows: CellValues, is_known: Mask, margin: screening.Logits
    ) -> tuple[Mask, TileIndices]:
        """Return the tiles whose logit is exact, and those to compute next to keep the promise."""
        grid, window = self.grid, self.pooling.window
        rough_cells = grid.examined & ~is_known[:, None, None]
        is_rough = grid.sums(rough_cells, grid.all, window) > 0.5
        # A window at a tile's border has its neighbours' errors too.
        slack = is_rough * grid.highest_around(margin).astype(np.float32)[:, None, None]
        highest, lowest = windows + slack, (windows - slack).max(axis=(1, 2))
        rivals = is_rough & grid.examined & (highest >= lowest[:, None, None])
        is_settled, logits = ~rivals.any(axis=(1, 2)), windows.max(axis=(1, 2))

        bar = np.sort(lowest)[-min(screening.TOP_TILES, len(lowest))]
        is_off = screening.could_be_off(logits.astype(float), slack.max(axis=(1, 2)).astype(float))
        doubtful = np.flatnonzero(~is_settled & (is_off | (highest.max(axis=(1, 2)) >= bar)))
        # The highest first: they raise the bar, and sharpen the margin for the rest.
        doubtful = doubtful[np.argsort(-logits[doubtful], kind="stable")]
        chosen = np.isin(grid.all, doubtful[: max(screening.TOP_TILES, len(doubtful) // 2)])
        near = grid.neighbours(np.flatnonzero(chosen))
        seen = grid.sums(rivals & chosen[:, None, None], near, window) > 0.5
        return is_settled, near[(seen & rough_cells[near]).any(axis=(1, 2))]

    def _outlined(self, cells: CellValues, windows: CellValues, exact: Mask) -> ScoredCells:
        foci = self.outliner.foci(cells, windows)
        return ScoredCells(windows.max(axis=(1, 2)).astype(float), exact, foci)

    def _features(self, screen: tuple[object, Engine] | None) -> TileFeatures:
        plan, model = self._plan, self._model
        readout = cell_logits(plan, model, rough=screen is not None)
        return TileFeatures(
            plan.slide, self.grid.tiles, model.encoder, self._watcher, screen, readout
        )

    def _as_cells(self, rows: Features) -> CellValues:
        side = self.grid.side
        return rows[:, : side**2].reshape(-1, side, side) - np.float32(self.allowance)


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
