"""From a slide's tiles to their features, on all cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice

import numpy as np

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.runtimes.engine import Engine, Features
from napari_slide2pixel.geometry import Box, Pixels, Tile
from napari_slide2pixel.models.windows import TileIndices
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.scoring.cache import CachedFeatures
from napari_slide2pixel.scoring.readouts import Readout, pooled_features
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.reading import require_whole

_SAVE_EVERY = 256


@dataclass(frozen=True)
class Watcher:
    """Callbacks that report progress and features while a slide is encoded."""

    progress: Progress = no_progress
    on_features: Callable[[list[int], Features], None] = lambda rows, features: None
    in_view: Callable[[], Box | None] = lambda: None
    """The part of the slide to do first. It changes the order and nothing else."""
    on_pixels: Callable[[Tile, Pixels], None] = lambda tile, pixels: None
    """Called in the threads that read."""


class TileFeatures:
    """The features of a slide's tiles, read from the cache or computed when first asked for.

    They come from the encoder's exact engine, or from the screening engine in `screen`.
    `readout` says what is kept of them; by default, all.
    """

    def __init__(
        self,
        slide: Slide,
        grid: Sequence[Tile],
        encoder: Encoder,
        watcher: Watcher,
        screen: tuple[object, Engine] | None = None,
        readout: Readout | None = None,
    ) -> None:
        self._slide, self._grid, self._encoder, self._watcher = slide, grid, encoder, watcher
        self._screen, self._readout = screen, readout or pooled_features(encoder)
        self.cache = CachedFeatures.of(slide, grid, encoder, self._readout, screen and screen[0])
        self._values = self.cache.read()

    @property
    def absent(self) -> int:
        """How many tiles are still to be computed."""
        return int(np.isnan(self._values[:, 0]).sum())

    def of(self, rows: TileIndices | None = None, stage: str = "Scoring tiles") -> Features:
        """Return (tiles, features) for the tiles at these places in the grid, or for all."""
        wanted = np.arange(len(self._grid)) if rows is None else rows
        if (absent := wanted[np.isnan(self._values[wanted, 0])]).size:
            self._watcher.progress("Preparing the network", 0, 0)
            self._compute(absent, self._screen[1] if self._screen else self._encoder.exact, stage)
        return self._values if rows is None else self._values[rows]

    def forget(self, rows: TileIndices) -> None:
        """Have some tiles computed again when they are next asked for."""
        self._values[rows] = np.nan

    def _compute(self, rows: TileIndices, engine: Engine, stage: str) -> None:
        def work(batch: list[int]) -> Features:
            slide, tiles, read = self._slide, [self._grid[row] for row in batch], self._encoder.read
            pixels = [require_whole(slide, tile, read(slide, tile)) for tile in tiles]
            for tile, own in zip(tiles, pixels, strict=True):
                self._watcher.on_pixels(tile, own)
            pixels = list(map(self._readout.alter, tiles, pixels))
            return self._readout.reduce(tiles, engine.features(pixels))

        waiting, done = self._in_order(rows), 0
        running: dict[Future[Features], list[int]] = {}
        unsaved: list[int] = []
        pool = ThreadPoolExecutor(engine.workers, "slide2pixel tiles")
        try:
            while done < len(rows):
                self._watcher.progress(stage, done, len(rows))
                # One batch more than there are workers, so that none waits for this thread.
                while len(running) <= engine.workers and (
                    batch := list(islice(waiting, engine.batch_size))
                ):
                    running[pool.submit(work, batch)] = batch
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    batch = running.pop(future)
                    self._values[batch] = future.result()
                    unsaved += batch
                    done += len(batch)
                    self._watcher.on_features(batch, self._values[batch])
                if len(unsaved) >= _SAVE_EVERY:
                    self._save(unsaved)
        finally:
            pool.shutdown(cancel_futures=True)
            self._save(unsaved)

    def _save(self, unsaved: list[int]) -> None:
        rows, unsaved[:] = unsaved[:], []
        if rows:
            self.cache.add(rows, self._values[rows])

    def _in_order(self, rows: TileIndices) -> Iterator[int]:
        """Yield each row once, those in view first, even as the view moves."""
        left, view = dict.fromkeys(rows.tolist()), None
        queue = deque(left)
        while left:
            if (now := self._watcher.in_view()) and now != view:
                seen, view = {row for row in left if self._grid[row].box.meets(now)}, now
                queue = deque(sorted(left, key=seen.__contains__, reverse=True))
            row = queue.popleft()
            del left[row]
            yield row
