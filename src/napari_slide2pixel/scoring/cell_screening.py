"""Screening for a cell model: exact cells only where a call, a focus or an area could change.

The promise: every call, focus and area, and the score of every suspected slide, are those of the
exact path. So each window that could reach the cut-off within its margin of error is computed
exactly, as are all tiles on and beside a focus.
"""

from collections.abc import Sequence

import numpy as np

from napari_slide2pixel.models.windows import CellValues, TileIndices
from napari_slide2pixel.results.calls import CUT_OFF_LOGIT, are_suspected
from napari_slide2pixel.scoring import screening
from napari_slide2pixel.scoring.cells import CellScorer, ScoredCells
from napari_slide2pixel.scoring.features import TileFeatures
from napari_slide2pixel.scoring.screening import CONFIRMING, SCREENING

_LEADING_TILES = 4  # always confirmed, so that a healthy slide's score is close too
_FEWEST_MEASURED = 4


class Tier:
    """One lesion's rough cells, with how far they may fall short on this slide.

    Args:
        scorer: Gives the exact cells.
        rough: Gives the rough ones.
        least_margin: How far training has seen the rough ones fall short, or 0.

    Attributes:
        doubtful_share: The share of a sample of tiles that it cannot clear. It is infinite where
            its errors cannot be measured.
    """

    def __init__(self, scorer: CellScorer, rough: TileFeatures, least_margin: float) -> None:
        self._scorer, self._rough, sample = scorer, rough, scorer.sample
        exact = scorer.tile_logits_alone(sample, scorer.precise.of(sample, CONFIRMING))
        estimates = scorer.tile_logits_alone(sample, rough.of(sample, SCREENING))
        # Where both see a lesion, its height is no risk, and would only widen the margin.
        errors = (exact - estimates)[~are_suspected(np.minimum(estimates, exact))]
        self._bias, self.margin, self.doubtful_share = 0.0, np.inf, np.inf
        if len(errors) >= _FEWEST_MEASURED and np.isfinite(estimates).all():
            self._bias = float(errors.mean())
            # A lesion need not share the healthy tissue's bias, so that never narrows the margin.
            least = least_margin - min(self._bias, 0) if least_margin else 1e-3
            self.margin = max(least, screening.DEVIATIONS * float(errors.std(ddof=1)))
            highest = estimates + self._bias + self.margin + scorer.allowance
            self.doubtful_share = float(are_suspected(highest).mean())

    def cells(self, indices: TileIndices) -> CellValues:
        return self._scorer.as_cells(self._rough.of(indices, SCREENING)) + np.float32(self._bias)

    def widen_margin(self, estimates: screening.Logits, better: screening.Logits) -> None:
        """Keep the margin beyond the worst shortfall that a closer look has shown."""
        # Only the way up to the cut-off counts. What lies above it is confirmed in any case.
        worst = float(np.max(np.minimum(better, CUT_OFF_LOGIT) - estimates, initial=0))
        self.margin = max(self.margin, screening.BEYOND_THE_WORST * worst)


class CellScreening:
    """Scores one lesion on one slide. A tile in doubt goes on to the next tier, or is exact."""

    def __init__(self, scorer: CellScorer, tiers: Sequence[Tier]) -> None:
        self._scorer, self._grid, self._tiers = scorer, scorer.grid, tiers
        self._cells = tiers[0].cells(scorer.grid.all)
        self._level = np.zeros(len(self._cells), int)
        """Each tile's tier. The one after the last stands for exact."""

    def score(self) -> ScoredCells:
        scorer, grid, exact = self._scorer, self._grid, len(self._tiers)
        order = np.argsort(-scorer.windows(self._cells).max(axis=(1, 2)), kind="stable")
        self._raise(np.union1d(scorer.sample, order[:_LEADING_TILES]), exact)
        while True:
            windows = scorer.windows(self._cells)
            highest, tops = windows + self._margins(), windows.max(axis=(1, 2))
            # A large slide that would be suspected were it smaller is called `check`. So may one
            # be that has foci now, once a reader has dismissed them.
            needed = self._tiles_under(highest + scorer.allowance)
            if needed.size:
                levels = np.where(are_suspected(tops[needed]), exact, self._level[needed] + 1)
                for level in np.unique(levels).tolist():
                    self._raise(needed[levels == level], level)
                continue
            scored = scorer.outlined(
                self._cells, windows, highest.max(axis=(1, 2)) - tops.astype(float)
            )
            # An outline depends on no cell beyond the tiles that touch it.
            on_foci = {tile for focus in scored.foci.found for tile in focus.tile_logits}
            beside = grid.neighbours(np.flatnonzero([tile in on_foci for tile in grid.tiles]))
            if not (needed := beside[self._level[beside] < exact]).size:
                return scored
            self._raise(needed, exact)

    def _raise(self, indices: TileIndices, level: int) -> None:
        """Look closer at some tiles, and learn from how far off they were."""
        scorer = self._scorer
        is_exact = level == len(self._tiers)
        cells = (
            scorer.exact_cells(indices, CONFIRMING)
            if is_exact
            else self._tiers[level].cells(indices)
        )
        before, after = (scorer.logits_alone(indices, own) for own in (self._cells[indices], cells))
        for number, tier in enumerate(self._tiers):
            own = self._level[indices] == number
            tier.widen_margin(before[own], after[own])
        self._cells[indices], self._level[indices] = cells, level

    def _margins(self) -> CellValues:
        """Return how far each window may fall short.

        That is less with fewer rough cells, and more on a fragment, where fewer are averaged.
        """
        grid, window = self._grid, self._scorer.pooling.window
        squares = np.zeros(grid.examined.shape, np.float32)
        for number, tier in enumerate(self._tiers):
            own = grid.examined & (self._level == number)[:, None, None]
            squares += grid.sums(own, grid.all, window).round() * np.float32(tier.margin**2)
        return np.asarray(window * np.sqrt(squares.clip(0)) / grid.divisors(grid.all, window))

    def _tiles_under(self, highest: CellValues) -> TileIndices:
        """Return the tiles to look at next, until each window that may be suspected is exact."""
        grid, is_rough = self._grid, self._level < len(self._tiers)
        reaching = are_suspected(highest)
        holders = np.flatnonzero(reaching.any(axis=(1, 2)))
        if not holders.size:
            return holders
        near = grid.neighbours(holders)
        seen = grid.sums(reaching, near, self._scorer.pooling.window) > 0.5
        under = near[is_rough[near] & (seen & grid.examined[near]).any(axis=(1, 2))]
        # The roughest first, and of those a window's own tile: that mostly settles it.
        under = under[self._level[under] == self._level[under].min(initial=len(self._tiers))]
        if not (own := np.intersect1d(under, holders)).size:
            return np.asarray(under)
        # A doubt that lies across a border is mostly settled by the higher of its tiles.
        tops = np.full(len(highest), -np.inf)
        tops[own] = highest[own].max(axis=(1, 2))
        is_next = (tops >= grid.highest_around(tops)) | are_suspected(tops - self._tiers[0].margin)
        return np.asarray(own[is_next[own]])
