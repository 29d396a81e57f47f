"""Screening for a cell model: exact cells only where a call, a focus or an area could change.

The promise: every call, focus and area, and the score of every suspected slide, are those of the
exact path. So each window that could reach the cut-off within its margin of error is computed
exactly, as are all tiles on and beside a focus.
"""

import numpy as np

from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.models.windows import TileIndices
from napari_slide2pixel.results.calls import CUT_OFF_LOGIT, are_suspected
from napari_slide2pixel.scoring import screening
from napari_slide2pixel.scoring.cells import CellScorer, ScoredCells
from napari_slide2pixel.scoring.features import TileFeatures
from napari_slide2pixel.scoring.screening import CONFIRMING, SCREENING

_LEADING_TILES = 4  # always confirmed, so that a healthy slide's score is close too
_FEWEST_MEASURED = 4


class CellScreening:
    """Scores one lesion on one slide roughly, and then exactly where it matters.

    Args:
        scorer: Gives the exact cells.
        rough: Gives the rough ones.
        least_margin: How far training has seen the rough ones fall short, or 0.
    """

    def __init__(self, scorer: CellScorer, rough: TileFeatures, least_margin: float) -> None:
        self._scorer, self._rough = scorer, rough
        estimates, exact = self._both_ways(scorer.sample)
        # Where both see a lesion, its height is no risk, and would only widen the margin.
        errors = (exact - estimates)[np.minimum(estimates, exact) < CUT_OFF_LOGIT]
        self.pays = False
        """Whether the sample shows that most tiles will need no more than the rough look."""
        if len(errors) >= _FEWEST_MEASURED and np.isfinite(estimates).all():
            self._bias = float(errors.mean())
            # A lesion need not share the healthy tissue's bias, so that never narrows the margin.
            least = least_margin - min(self._bias, 0) if least_margin else 1e-3
            self._margin = max(least, screening.DEVIATIONS * float(errors.std(ddof=1)))
            is_doubtful = estimates + self._bias + self._margin >= CUT_OFF_LOGIT
            self.pays = is_doubtful.mean() <= screening.MOST_CONFIRMED

    def score(self) -> ScoredCells:
        scorer, grid = self._scorer, self._scorer.grid
        cells = scorer.as_cells(self._rough.of(None, SCREENING)) + np.float32(self._bias)
        order = np.argsort(-scorer.windows(cells).max(axis=(1, 2)), kind="stable")
        needed = np.union1d(scorer.sample, order[:_LEADING_TILES])
        is_known, window = np.zeros(len(cells), bool), scorer.pooling.window
        while True:
            cells[needed], is_known[needed] = scorer.exact_cells(needed, CONFIRMING), True
            self._widen_margin(needed)
            windows, rough_cells = scorer.windows(cells), grid.examined & ~is_known[:, None, None]
            is_rough = grid.examined & (grid.sums(rough_cells, grid.all, window) > 0.5)
            highest = windows + np.float32(self._margin) * is_rough
            needed = self._tiles_under(is_rough & are_suspected(highest), rough_cells)
            if not (needed.size or are_suspected(windows).any()):
                # A large slide that would be suspected were it smaller is called `check`.
                in_doubt = is_rough & are_suspected(highest + scorer.allowance)
                needed = self._tiles_under(in_doubt, rough_cells)
            if needed.size:
                continue
            slack = highest.max(axis=(1, 2)).astype(float) - windows.max(axis=(1, 2))
            scored = scorer.outlined(cells, windows, slack)
            # An outline depends on no cell beyond the tiles that touch it.
            on_foci = {tile for focus in scored.foci.found for tile in focus.tile_logits}
            beside = grid.neighbours(np.flatnonzero([tile in on_foci for tile in grid.tiles]))
            if not (needed := beside[~is_known[beside]]).size:
                return scored

    def _tiles_under(self, doubtful: Mask, rough_cells: Mask) -> TileIndices:
        """Return the tiles to compute next, so that the doubtful windows are settled."""
        grid, holders = self._scorer.grid, np.flatnonzero(doubtful.any(axis=(1, 2)))
        # A window's own tile first. That mostly settles it with no need of the neighbours.
        if (own := holders[rough_cells[holders].any(axis=(1, 2))]).size or not holders.size:
            return own
        near = grid.neighbours(holders)
        seen = grid.sums(doubtful, near, self._scorer.pooling.window) > 0.5
        return near[(seen & rough_cells[near]).any(axis=(1, 2))]

    def _widen_margin(self, confirmed: TileIndices) -> None:
        """Keep the margin beyond the worst shortfall that has been seen on this slide."""
        estimates, exact = self._both_ways(confirmed)
        # Only the way up to the cut-off counts. What lies above it is confirmed in any case.
        worst = float(np.max(np.minimum(exact, CUT_OFF_LOGIT) - estimates)) - self._bias
        self._margin = max(self._margin, screening.BEYOND_THE_WORST * worst)

    def _both_ways(self, indices: TileIndices) -> tuple[screening.Logits, screening.Logits]:
        scorer = self._scorer
        exact, rough = scorer.precise.of(indices, CONFIRMING), self._rough.of(indices, SCREENING)
        return scorer.tile_logits_alone(indices, rough), scorer.tile_logits_alone(indices, exact)
