"""Scoring one slide."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.encoders.encoder import CALIBRATION_TILES
from napari_slide2pixel.encoders.runtimes.engine import Engine, Features
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box, Pixels, Tile
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.models.head import tile_logits
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.calls import are_suspected
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.scoring import screening
from napari_slide2pixel.scoring.cells import CellScorer
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.scoring.inspection import Inspection
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import TissueMask
from napari_slide2pixel.tissue.plan import SlidePlan, plan_slide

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
    """Score each tissue tile of a slide, and with a cell model outline the lesion.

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
        The tiles' scores and the slide's, its call, and any outlines with their areas.

    Raises:
        Slide2PixelError: The slide has no tile to score, has no pixel size, is too coarse for the
            model, or is damaged.
    """
    plan = plan_slide(slide, model.card.tiling, region=region, tissue=tissue, progress=progress)
    score = _score_cells if model.card.pooling else _score_tiles
    inspection = Inspection(plan, model.encoder)
    listener = _Listener(plan.grid, progress, on_tile, in_view, inspection.see)
    scores, sample, fullness, peaks = score(plan, model, exact, listener)
    if not np.isfinite(scores.logits).all():
        raise Slide2PixelError(f"The model {model.folder} gives no numbers for {slide.path}.")
    if familiar := model.familiar:
        strange = frozenset(compress(peaks, familiar.are_strange(np.array(list(peaks.values())))))
        scores = replace(
            scores, strangeness=familiar.strangeness(sample, fullness), unfamiliar=strange
        )
    return replace(scores, lesion=model.card.lesion).within(inspection.coverage(progress))


class _Scored(NamedTuple):
    scores: Scores
    sample: Features
    """Of the tiles that stand for the slide."""
    fullness: float
    """The share of those tiles that is examined."""
    peaks: dict[Tile, Features]
    """Of where the score comes from: each focus, under its peak, or each top suspected tile."""


@dataclass(frozen=True)
class _Listener:
    """The caller's callbacks."""

    grid: Sequence[Tile]
    progress: Progress
    on_tile: Callable[[Tile, float], None] | None
    in_view: Callable[[], Box | None]
    on_pixels: Callable[[Tile, Pixels], None]

    def watcher(self, logits_of: Callable[[list[int], Features], screening.Logits]) -> Watcher:
        """Return a watcher that reports provisional scores, about once a second."""
        unreported: dict[int, Features] = {}
        due = 0.0

        def report(rows: list[int], features: Features) -> None:
            nonlocal due
            if not self.on_tile:
                return
            if unreported and len(next(iter(unreported.values()))) != features.shape[1]:
                unreported.clear()  # another engine's, whose tiles come again or are confirmed
            unreported.update(zip(rows, features, strict=True))
            if time.monotonic() >= due:
                scores = expit(logits_of(list(unreported), np.stack(list(unreported.values()))))
                for row, score in zip(unreported, scores.tolist(), strict=True):
                    self.on_tile(self.grid[row], score if np.isfinite(score) else 1.0)
                unreported.clear()
                due = time.monotonic() + _REPORT_EVERY_SECONDS

        return Watcher(self.progress, report, self.in_view, self.on_pixels)


def _score_tiles(plan: SlidePlan, model: Model, exact: bool, listener: _Listener) -> _Scored:
    slide, grid = plan.slide, plan.grid
    watcher = listener.watcher(lambda rows, features: tile_logits(model.head, features))
    precise = TileFeatures(slide, grid, model.encoder, watcher)
    if not exact and precise.absent and (screen := rough_engine(plan, model, listener.progress)):
        rough = TileFeatures(slide, grid, model.encoder, watcher, screen)
        logits, is_exact = screening.screen_and_confirm(
            len(grid),
            lambda rows: tile_logits(model.head, rough.of(rows, "Screening tiles")),
            lambda rows: tile_logits(model.head, precise.of(rows, "Confirming tiles")),
        )
    else:
        logits, is_exact = tile_logits(model.head, precise.of()), np.ones(len(grid), bool)
    top = np.argsort(-logits, kind="stable")[: screening.TOP_TILES]  # these are always exact
    top = top[are_suspected(logits[top])]
    peaks = dict(zip((grid[row] for row in top), precise.of(top), strict=True))
    return _Scored(
        Scores(grid, logits, is_exact, plan.coverage), precise.of(sample_rows(len(grid))), 1, peaks
    )


def _score_cells(plan: SlidePlan, model: Model, exact: bool, listener: _Listener) -> _Scored:
    watcher = listener.watcher(lambda rows, cells: scorer.tile_logits_alone(rows, cells))
    scorer: CellScorer = CellScorer(plan, model, plan.grid, watcher)
    may_screen = not exact and scorer.precise.absent
    scored = scorer.score(rough_engine(plan, model, listener.progress) if may_screen else None)
    foci = scored.foci
    scores = Scores(
        plan.grid, scored.logits, scored.exact, plan.coverage, foci=foci, allowance=scorer.allowance
    )
    peaks = dict(zip((focus.peak for focus in foci.found), scorer.peak_features(foci), strict=True))
    fullness = float(scorer.grid.examined[scorer.sample].mean())
    return _Scored(scores, scorer.sample_features(), fullness, peaks)


def rough_engine(plan: SlidePlan, model: Model, progress: Progress) -> tuple[object, Engine] | None:
    """Return a cache key and a low-precision engine, or None where screening would not pay."""
    slide, grid = plan.slide, plan.grid
    if len(grid) < screening.FEWEST_TILES:
        return None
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
