"""Scoring one slide."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from torch import nn

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.cache import holding_cache
from napari_slide2pixel.geometry import Box, Pixels, Tile
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.models.head import tile_logits
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.models.windows import TileIndices
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.calls import are_suspected
from napari_slide2pixel.results.lesions import colour_at
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.scoring import screening
from napari_slide2pixel.scoring.cell_screening import CellScreening, Tier
from napari_slide2pixel.scoring.cells import CellScorer, ScoredCells
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.scoring.inspection import Inspection
from napari_slide2pixel.scoring.screening import CONFIRMING, SCREENING
from napari_slide2pixel.scoring.screens import Screen, screens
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
        exact: Whether to compute every tile in full. By default, where that is faster, tiles get a
            quick first look, and only those that could matter are computed in full.
        region: Limits scoring to the tiles that these annotations touch.
        tissue: A tissue mask to use in place of the one that would be found.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.
        on_tile: Called with each tile and its provisional score as the work goes on.
        in_view: Returns the box whose tiles should be scored first, or None. It changes only the
            order.

    Returns:
        The tiles' scores and the slide's, its call, and any outlines with their areas. They are
        for the model's chosen lesion; `score_lesions` gives those of all.

    Raises:
        Slide2PixelError: The slide has no tile to score, has no pixel size, is too coarse for the
            model, or is damaged.
    """
    return score_lesions(
        slide,
        model,
        exact=exact,
        region=region,
        tissue=tissue,
        progress=progress,
        on_tile=on_tile,
        in_view=in_view,
    )[model.card.lesion]


@holding_cache()
def score_lesions(
    slide: Slide,
    model: Model,
    *,
    exact: bool = False,
    region: Annotations | None = None,
    tissue: TissueMask | None = None,
    progress: Progress = no_progress,
    on_tile: Callable[[Tile, float], None] | None = None,
    in_view: Callable[[], Box | None] = lambda: None,
) -> dict[str, Scores]:
    """Score a slide for each of a model's lesions, in one pass over its tiles.

    Args:
        slide: The slide to score.
        model: The model to score it with.
        exact: As for `score_slide`.
        region: As for `score_slide`.
        tissue: As for `score_slide`.
        progress: As for `score_slide`.
        on_tile: As for `score_slide`. It gets the scores of the model's chosen lesion.
        in_view: As for `score_slide`.

    Returns:
        Each lesion's scores under its name, in the model's order.

    Raises:
        Slide2PixelError: As for `score_slide`.
    """
    plan = plan_slide(slide, model.card.tiling, region=region, tissue=tissue, progress=progress)
    score = _score_cells if model.card.pooling else _score_tiles
    inspection = Inspection(plan, model.encoder)
    listener = _Listener(plan.grid, progress, on_tile, in_view, inspection.see)
    scored = list(score(plan, model, exact, listener))
    coverage, found = inspection.coverage(progress), {}
    familiar, first = model.by_lesion()[0].familiar, scored[0]
    strangeness = familiar.strangeness(first.sample, first.fullness) if familiar else None
    for own, (scores, _, _, peaks) in zip(model.by_lesion(), scored, strict=True):
        if not np.isfinite(scores.logits).all():
            raise Slide2PixelError(f"The model {model.folder} gives no numbers for {slide.path}.")
        is_odd = np.zeros(0, bool)
        if own.familiar:
            is_odd = own.familiar.are_strange(np.array(list(peaks.values())))
        found[own.card.lesion] = replace(
            scores,
            lesion=own.card.lesion,
            colour=colour_at(own.card.chosen),
            strangeness=strangeness,
            unfamiliar=frozenset(compress(peaks, is_odd)),
        ).within(coverage)
    return found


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


def _score_tiles(
    plan: SlidePlan, model: Model, exact: bool, listener: _Listener
) -> Iterator[_Scored]:
    slide, grid = plan.slide, plan.grid
    watcher = listener.watcher(lambda rows, features: tile_logits(model.head, features))
    precise, rough = TileFeatures(slide, grid, model.encoder, watcher), None
    offered = screens(plan, model, listener.progress)
    if not exact and precise.absent and (screen := next(offered, None)):
        rough = TileFeatures(slide, grid, model.encoder, watcher, (screen.key, screen.engine))

    def logits_by(
        head: nn.Module, features: TileFeatures, stage: str
    ) -> Callable[[TileIndices], screening.Logits]:
        return lambda rows: tile_logits(head, features.of(rows, stage))

    for head in (each.head for each in model.by_lesion()):
        if rough:
            logits, is_exact = screening.screen_and_confirm(
                len(grid),
                logits_by(head, rough, SCREENING),
                logits_by(head, precise, CONFIRMING),
            )
        else:
            logits, is_exact = tile_logits(head, precise.of()), np.ones(len(grid), bool)
        top = np.argsort(-logits, kind="stable")[: screening.TOP_TILES]  # these are always exact
        top = top[are_suspected(logits[top])]
        peaks = dict(zip((grid[row] for row in top), precise.of(top), strict=True))
        sample = precise.of(sample_rows(len(grid)))
        yield _Scored(Scores(grid, logits, is_exact, plan.coverage), sample, 1, peaks)


def _score_cells(
    plan: SlidePlan, model: Model, exact: bool, listener: _Listener
) -> Iterator[_Scored]:
    watcher = listener.watcher(lambda rows, cells: chosen.tile_logits_alone(rows, cells))
    chosen: CellScorer = CellScorer(plan, model, plan.grid, watcher)
    scorers = [chosen.for_lesion(place) for place in range(len(model.card.lesions))]
    may_screen = not exact and chosen.precise.absent
    found = _screened(scorers, screens(plan, model, listener.progress)) if may_screen else None
    fullness = float(chosen.grid.examined[chosen.sample].mean())
    for scorer, scored in zip(
        scorers, found or map(CellScorer.score_exactly, scorers), strict=True
    ):
        scores = Scores(
            plan.grid,
            scored.logits,
            scored.slack == 0,
            plan.coverage,
            foci=scored.foci,
            allowance=scorer.allowance,
            slack=scored.slack if scored.slack.any() else None,
        )
        places = (focus.peak for focus in scored.foci.found)
        peaks = dict(zip(places, scorer.peak_features(scored.foci), strict=True))
        yield _Scored(scores, scorer.sample_features(), fullness, peaks)


def _screened(scorers: Sequence[CellScorer], offered: Iterable[Screen]) -> list[ScoredCells] | None:
    """Return each lesion's scores, from the screens that pay for all of them, if any does."""
    chosen: list[list[Tier]] = []
    for screen in offered:
        rough = scorers[0].rough(screen)
        tiers = [
            Tier(each, rough, screen.is_first_look * (each.pooling.look_margin or 0))
            for each in scorers
        ]
        doubtful = max(tier.doubtful_share for tier in tiers)
        # The whole encoder in low precision costs about half of what it could save.
        most = screening.MOST_CONFIRMED / (1 if screen.is_first_look else 2)
        # Half precision can overflow.
        if doubtful <= most and (chosen or np.isfinite(rough.of(None, SCREENING)).all()):
            chosen.append(tiers)
            if doubtful * len(scorers[0].grid.tiles) < screening.FEWEST_TILES:
                break  # too few are left for one more screen to pay
    if not chosen:
        return None
    return [CellScreening(each, own).score() for each, *own in zip(scorers, *chosen, strict=True)]
