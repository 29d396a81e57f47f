"""Scoring one slide."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.encoders.encoder import CALIBRATION_TILES
from napari_slide2pixel.encoders.runtimes.engine import Engine, Features
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.models.head import tile_logits
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.scoring import screening
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import TissueMask
from napari_slide2pixel.tissue.plan import plan_slide

_REPORT_EVERY_SECONDS = 1.0  # the head costs little more for many tiles than for one


def score_slide(
    slide: Slide,
    model: Model,
    *,
    exact: bool = False,
    region: Annotations | None = None,
    tissue: TissueMask | None = None,
    progress: Progress = no_progress,
    on_tile: Callable[[Tile, float], None] | None = None,
    in_view: Callable[[], Box | None] = lambda: None,
) -> Scores:
    """Score each tissue tile of a slide.

    Features are cached on disk, so a tile is not computed again for the same encoder.

    Args:
        slide: The slide to score.
        model: The model to score it with.
        exact: Whether to compute every tile at full precision. By default, where that is faster,
            tiles are screened at lower precision and only those that could matter are computed
            again.
        region: Limits scoring to the tiles that these annotations touch.
        tissue: A tissue mask to use in place of the one that would be found.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.
        on_tile: Called with each tile and its provisional score as the work goes on.
        in_view: Returns the box whose tiles should be scored first, or None. It changes only the
            order.

    Returns:
        The tiles' scores and the slide's.

    Raises:
        Slide2PixelError: The slide has no tile to score, has no pixel size, is too coarse for the
            model, or is damaged.
    """
    plan = plan_slide(slide, model.card.tiling, region=region, tissue=tissue, progress=progress)
    grid = plan.grid
    report = _reporter(model, grid, on_tile) if on_tile else Watcher.on_features
    watcher = Watcher(progress, report, in_view)

    precise = TileFeatures(slide, grid, model.encoder, watcher)
    worth_it = not exact and precise.absent and len(grid) >= screening.FEWEST_TILES
    if worth_it and (screen := rough_engine(slide, grid, model, progress)):
        rough = TileFeatures(slide, grid, model.encoder, watcher, screen)
        logits, is_exact = screening.screen_and_confirm(
            len(grid),
            lambda rows: tile_logits(model.head, rough.of(rows, "Screening tiles")),
            lambda rows: tile_logits(model.head, precise.of(rows, "Confirming tiles")),
        )
    else:
        logits, is_exact = tile_logits(model.head, precise.of()), np.ones(len(grid), bool)
    if not np.isfinite(logits).all():
        raise Slide2PixelError(f"The model {model.folder} gives no numbers for {slide.path}.")
    sample = precise.of(sample_rows(len(grid)))
    strangeness = model.familiar.strangeness(sample) if model.familiar else None
    return Scores(grid, logits, is_exact, plan.coverage, strangeness)


def rough_engine(
    slide: Slide, grid: Sequence[Tile], model: Model, progress: Progress
) -> tuple[object, Engine] | None:
    """Return a cache key and a low-precision engine for screening, or None if there is none."""
    progress("Preparing the network", 0, 0)
    encoder, stored = model.encoder, model.card.calibration
    if not encoder.can_screen:
        return None
    if encoder.device.type == "cuda":
        return "half", encoder.half
    if stored and (engine := encoder.quantised(stored, keep=True)):
        return stored, engine
    rows = sample_rows(len(grid), CALIBRATION_TILES)
    own = encoder.calibrate(encoder.read(slide, grid[row]) for row in rows)
    engine = encoder.quantised(own, keep=False) if own else None
    return (own, engine) if engine else None


def _reporter(
    model: Model, grid: Sequence[Tile], on_tile: Callable[[Tile, float], None]
) -> Callable[[list[int], Features], None]:
    unreported: dict[int, Features] = {}
    due = 0.0

    def report(rows: list[int], features: Features) -> None:
        nonlocal due
        unreported.update(zip(rows, features, strict=True))
        if time.monotonic() >= due:
            scores = expit(tile_logits(model.head, np.stack(list(unreported.values()))))
            for row, score in zip(unreported, scores.tolist(), strict=True):
                on_tile(grid[row], score if np.isfinite(score) else 1.0)
            unreported.clear()
            due = time.monotonic() + _REPORT_EVERY_SECONDS

    return report
