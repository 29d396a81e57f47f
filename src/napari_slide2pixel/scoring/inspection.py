"""Looking for blur and folds in the tiles that scoring reads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.runtimes.engine import available_cores
from napari_slide2pixel.geometry import Pixels, Tile
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.scoring.cache import CachedFeatures
from napari_slide2pixel.scoring.readouts import Readout
from napari_slide2pixel.tissue.coverage import Coverage, LeftOut
from napari_slide2pixel.tissue.flaws import MEASURES, Squares, find_flaws
from napari_slide2pixel.tissue.plan import SlidePlan

_RECIPE = 1  # raise it when a tile's measures change


class Inspection:
    """Measures each tile of a plan as it passes on its way to the encoder, and caches that."""

    def __init__(self, plan: SlidePlan, encoder: Encoder) -> None:
        self._plan, self._encoder = plan, encoder
        mpp = plan.slide.require_mpp() * plan.size / encoder.side
        self._squares = Squares(encoder.side, mpp)
        width = MEASURES * self._squares.count**2
        readout = Readout(("flaws", _RECIPE, mpp), width, lambda tiles, rows: rows, np.float16)
        self._cache = CachedFeatures.of(plan.slide, plan.grid, encoder, readout)
        self._measures = self._cache.read()
        self._new: list[int] = np.flatnonzero(np.isnan(self._measures[:, 0])).tolist()
        self._waiting = {plan.grid[row]: row for row in self._new}

    def see(self, tile: Tile, pixels: Pixels) -> None:
        """Measure a tile, unless that has been done. Any thread may call it."""
        if (row := self._waiting.pop(tile, None)) is not None:
            self._measures[row] = self._squares.measure(pixels).ravel()

    def coverage(self, progress: Progress) -> Coverage:
        """Return the plan's coverage, less what is out of focus or folded."""
        self._see_the_rest(progress)
        if self._new:
            self._cache.add(self._new, self._measures[self._new])
        plan, count = self._plan, self._squares.count
        measures = self._measures.reshape(-1, MEASURES, count, count)
        looked_at = plan.tissue.cells & ~plan.coverage.unexamined
        blurred, folded = find_flaws(plan.grid, measures, looked_at, plan.tissue.step)
        flaws = {LeftOut.OUT_OF_FOCUS: blurred, LeftOut.FOLDED: folded}
        return plan.coverage.less(plan.tissue.cells, flaws)

    def _see_the_rest(self, progress: Progress) -> None:
        """Read the tiles that did not pass, as their features were cached."""

        def read(tile: Tile) -> None:
            self.see(tile, self._encoder.read(self._plan.slide, tile))

        tiles, pool = list(self._waiting), ThreadPoolExecutor(available_cores())
        try:
            for done, _ in enumerate(pool.map(read, tiles)):
                progress("Checking the focus", done, len(tiles))
        finally:
            pool.shutdown(cancel_futures=True)
