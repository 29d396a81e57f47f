"""Two checks of a map that need no annotation: blurring its pixels, and randomising the head."""

import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from PIL import Image, ImageFilter
from scipy.special import expit
from scipy.stats import pearsonr

from napari_slide2pixel.evaluating.overlap import iou_chance, overlap_iou
from napari_slide2pixel.evaluating.tile_logits import logit_with_pixels
from napari_slide2pixel.explaining.explain import explain_tile
from napari_slide2pixel.explaining.explanation import DEFAULT_THRESHOLD, STEADY, Explanation
from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.tissue.plan import SlidePlan

BLURRED_SHARES = (0.1, 0.2, 0.4)
_BLUR_RADIUS = 1 / 64  # of the tile's side: about a nucleus

Row = dict[str, object]


def blur_rows(plan: SlidePlan, model: Model, explanation: Explanation, seed: int) -> list[Row]:
    """Return rows on how far the score falls when each map's top pixels are blurred.

    Chance is the same mask moved at random. A faithful map lowers the score more than that.
    """
    tile, side = explanation.tile, len(explanation.ranks())
    pixels = model.encoder.read(plan.slide, tile)
    blurred = np.asarray(
        Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(side * _BLUR_RADIUS))
    )
    rng, logit_with = np.random.default_rng([seed, *tile]), logit_with_pixels(plan, model, tile)

    def logit(mask: Mask) -> float:
        return logit_with(np.where(mask[..., None], blurred, pixels))

    cases = [(kind, share) for kind in explanation.maps for share in BLURRED_SHARES]
    masks = [explanation.mask(round(1 - share, 2), kind) for kind, share in cases]
    moved = [np.roll(mask, rng.integers(side, size=2), (0, 1)) for mask in masks]
    with ThreadPoolExecutor(model.encoder.exact.workers) as pool:
        whole, *logits = pool.map(logit, [np.zeros((side, side), bool), *masks, *moved])
    return [
        {
            **tile._asdict(),
            "score": explanation.score,
            "map": kind,
            "blurred": share,
            "score_after": expit(own),
            "score_after_chance": expit(chance),
            "logit_drop": whole - own,
            "logit_drop_chance": whole - chance,
        }
        for (kind, share), own, chance in zip(cases, logits, logits[len(cases) :], strict=False)
    ]


def randomised_rows(
    plan: SlidePlan, model: Model, explanation: Explanation, seed: int
) -> list[Row]:
    """Return rows on how alike each map is under the trained head and a random one.

    A map that stays the same shows what stands out in the picture, not what was learned.
    """
    if not list(model.head.parameters()):
        return []
    slide, tile, examined = plan.slide, explanation.tile, _examined(explanation)
    own_seed = seed + int(slide.content_hash[:8], 16)  # no one head's luck sets the figure
    other = explain_tile(
        slide, _randomised(model, own_seed), tile.x, tile.y, steady=STEADY in explanation.maps
    )
    rows: list[Row] = []
    for kind in explanation.maps:
        ranks = [each.ranks(kind)[examined] for each in (explanation, other)]
        masks = (each.mask(DEFAULT_THRESHOLD, kind) for each in (explanation, other))
        figures = {
            "correlation": pearsonr(*ranks).statistic if all(map(np.any, ranks)) else np.nan,
            "iou": overlap_iou(next(masks), next(masks)),
            "iou_chance": iou_chance(DEFAULT_THRESHOLD),
        }
        rows.append({**tile._asdict(), "score": explanation.score, "map": kind, **figures})
    return rows


def _examined(explanation: Explanation) -> Mask:
    """Return the pixels that a model looks at. Under any cell head, the others rank lowest."""
    side = len(explanation.ranks())
    if explanation.cells is None:
        return np.ones((side, side), bool)
    cell = np.arange(side) * len(explanation.cells) // side
    return np.isfinite(explanation.cells[np.ix_(cell, cell)])


@lru_cache(maxsize=1)
def _randomised(model: Model, seed: int) -> Model:
    head, generator = copy.deepcopy(model.head), torch.Generator().manual_seed(seed)
    for weights in head.parameters():
        weights.data = torch.randn(weights.shape, generator=generator) / weights.shape[-1] ** 0.5
    return replace(model, head=head)
