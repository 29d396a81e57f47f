"""Scoring one slide."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.networks.encoder import Features
from napari_slide2pixel.networks.head import tile_logits
from napari_slide2pixel.networks.model import Model
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.scoring.features import slide_features
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.grid import coverage_of, tissue_tiles
from napari_slide2pixel.tissue.mask import TissueMask, find_tissue


def score_slide(
    slide: Slide,
    model: Model,
    *,
    exact: bool = False,
    region: Annotations | None = None,
    tissue: TissueMask | None = None,
    progress: Progress = no_progress,
    on_tile: Callable[[Tile, float], None] | None = None,
) -> Scores:
    """Score every tissue tile, or those that touch `region`.

    `tissue` takes the place of the mask that would be found. `on_tile` is given each score as
    soon as it is computed.
    """
    size = model.card.tile_size_on(slide)
    tissue = tissue or find_tissue(slide, progress=progress)
    grid = tissue_tiles(slide, tissue, size, model.card.tissue_rule.min_tissue, region)
    coverage = coverage_of(tissue, grid, limited=region is not None)

    def report(tiles: Sequence[Tile], features: Features) -> None:
        if on_tile:
            for tile, score in zip(tiles, expit(tile_logits(model.head, features)), strict=True):
                on_tile(tile, float(score))

    features = slide_features(slide, grid, model.card.tile_size, model.encoder, progress, report)
    return Scores(grid, tile_logits(model.head, features), np.ones(len(grid), bool), coverage)
