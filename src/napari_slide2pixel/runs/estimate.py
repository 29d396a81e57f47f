"""How long a run will take, and whether the disk will hold it, from a few of its slides."""

import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.runtimes.engine import Engine
from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.storage import cache_folder
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.manifests.manifest import SlideEntry
from napari_slide2pixel.models.familiarity import SAMPLE_TILES, sample_rows
from napari_slide2pixel.progress import Notify, Progress
from napari_slide2pixel.results.amounts import size_text
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.scoring.readouts import Readout
from napari_slide2pixel.scoring.screens import Screen
from napari_slide2pixel.slides.slide import Slide

_SAMPLE_SLIDES = 4
_FEWEST_TILES = 300  # fewer take about a minute at most
_CACHE_SLACK = 1.16  # for screened tiles and the file system
_RESULT_BYTES_PER_TILE, _RESULT_BYTES_PER_SLIDE = 80, 50_000
_CONFIRMED_SHARE = 0.1


@dataclass(frozen=True)
class Work:
    """What a run will do on one slide."""

    slide: Slide
    grid: Sequence[Tile]
    encoder: Encoder
    readout: Readout
    rough: Callable[[], Screen | None] = lambda: None
    absent: int | None = None
    """How many tiles are still to be done, where that is not all that the cache lacks."""


Plan = Callable[[SlideEntry, Progress], Work]


def announce_cost(
    entries: Sequence[SlideEntry], plan: Plan, out: Path, workers: Workers, notify: Notify
) -> None:
    """Say what a long run needs. Raise RunError if a disk lacks the room."""
    sample = [entries[row] for row in sample_rows(len(entries), _SAMPLE_SLIDES)]
    measure = partial(_measure, plan, len(entries))
    ((_, cost),) = workers.map(measure, [sample], "Estimating the time")
    if not isinstance(cost, tuple):
        return
    tiles, seconds, cache_bytes = cost
    results_bytes = tiles * _RESULT_BYTES_PER_TILE + len(entries) * _RESULT_BYTES_PER_SLIDE
    needs = _by_disk([(cache_folder(), cache_bytes), (out, results_bytes)])
    for folder, need in needs.items():
        if (free := _free(folder)) < need:
            raise RunError(
                f"This run needs about {size_text(need)} in {folder}, where {size_text(free)} are "
                "free. Make room, or choose another disk.",
                "cache",
            )
    notify(
        f"About {float(f'{tiles:.2g}'):,.0f} tiles are to be computed, in roughly "
        f"{_duration(seconds / min(workers.count, len(entries)))}. The disk will hold them: "
        f"{size_text(sum(needs.values()))} of {size_text(min(map(_free, needs)))} free."
    )


def _measure(
    plan: Plan, slide_count: int, sample: list[SlideEntry], progress: Progress
) -> tuple[float, float, float] | None:
    """Return the tiles, seconds and cached bytes of the run, or None for a short one."""
    works, absent, preparing = [], [], []
    for entry in sample:
        began = time.monotonic()
        try:
            works.append(work := plan(entry, progress))
        except RunError:
            raise
        except Slide2PixelError:
            continue
        exact = TileFeatures(work.slide, work.grid, work.encoder, Watcher(), None, work.readout)
        absent.append(exact.absent if work.absent is None else work.absent)
        preparing.append(time.monotonic() - began)
    if not works or (tiles := float(np.mean(absent)) * slide_count) < _FEWEST_TILES:
        return None
    work = works[int(np.argmax(absent))]
    each = _seconds_per_tile(work, work.encoder.exact, work.readout)
    if rough := work.rough():
        confirmed = max(_CONFIRMED_SHARE, 2 * SAMPLE_TILES / len(work.grid))
        each = _seconds_per_tile(work, rough.engine, rough.readout) + confirmed * each
    tile_bytes = _CACHE_SLACK * work.readout.width * np.dtype(work.readout.dtype).itemsize
    return tiles, tiles * each + slide_count * float(np.median(preparing)), tiles * tile_bytes


def _seconds_per_tile(work: Work, engine: Engine, readout: Readout) -> float:
    def compute(tile: Tile) -> None:
        engine.features(
            [readout.alter(tile, work.encoder.read(work.slide, tile))] * engine.batch_size
        )

    tiles = [work.grid[n % len(work.grid)] for n in range(2 * engine.workers)]
    with ThreadPoolExecutor(engine.workers) as pool:
        list(pool.map(compute, tiles[: engine.workers]))  # the first runs are slow
        began = time.monotonic()
        list(pool.map(compute, tiles))
    return (time.monotonic() - began) / (len(tiles) * engine.batch_size)


def _by_disk(needs: Sequence[tuple[Path, float]]) -> dict[Path, float]:
    """Add up the needs of folders that share a disk, under the first of them."""
    firsts, sums = dict[int, Path](), defaultdict[Path, float](float)
    for folder, need in needs:
        sums[firsts.setdefault(_existing(folder).stat().st_dev, folder)] += need
    return sums


def _free(folder: Path) -> int:
    return shutil.disk_usage(_existing(folder)).free


def _existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if each.exists())


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{max(1, seconds / 60):.0f} min"
