"""Screen every tile roughly, then compute exactly each one whose error could matter.

The promise for a tile model: the slide's score and its top tiles are the exact path's, and every
other tile is within the tolerance and on the same side of 0.5.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from napari_slide2pixel.models.familiarity import SAMPLE_TILES, sample_rows
from napari_slide2pixel.models.windows import TileIndices
from napari_slide2pixel.results.calls import CUT_OFF_LOGIT

Logits = NDArray[np.float64]

SCREENING, CONFIRMING = "Screening tiles", "Confirming tiles"
TOP_TILES, TOLERANCE = 10, 0.05
FEWEST_TILES = 100
"""On a smaller slide the tiles that are always exact leave little to save."""
DEVIATIONS, BEYOND_THE_WORST = 4.0, 1.25
MOST_CONFIRMED = 0.5  # beyond this share, screening would not pay


def screen_and_confirm(
    count: int, rough: Callable[[TileIndices], Logits], exact: Callable[[TileIndices], Logits]
) -> tuple[Logits, NDArray[np.bool_]]:
    """Return all tiles' logits, and which of them are exact."""
    rows, known = np.arange(count), np.full(count, np.nan)
    sample = sample_rows(count)
    known[sample] = exact(sample)
    estimates, margin = corrected(rough(sample), known[sample])
    if could_be_off(estimates, margin).mean() > MOST_CONFIRMED:
        return exact(rows), np.ones(count, bool)

    screened = rough(rows)
    while True:
        estimates, margin = corrected(screened, known)
        is_exact = ~np.isnan(known)
        lowest = np.where(is_exact, known, estimates - margin)
        bar = np.sort(np.nan_to_num(lowest, nan=-np.inf))[-min(TOP_TILES, count)]
        doubtful = ~is_exact & (could_be_off(estimates, margin) | (estimates + margin >= bar))
        if not doubtful.any():
            return np.where(is_exact, known, estimates), is_exact
        # The highest first: they raise the bar, and sharpen the margin for the rest.
        batch = rows[doubtful][np.argsort(-estimates[doubtful], kind="stable")]
        batch = np.sort(batch[: max(SAMPLE_TILES // 2, len(batch) // 2)])
        known[batch] = exact(batch)


def corrected(screened: Logits, known: Logits) -> tuple[Logits, Logits]:
    """Return screened logits less their bias on this slide, and how far off each may still be."""
    screened = np.where(np.isfinite(screened), screened, np.nan)  # half precision can overflow
    measured = np.flatnonzero(~np.isnan(known - screened))
    if len(measured) < 2:
        return screened, np.full(len(screened), np.inf)
    measured = measured[np.argsort(screened[measured])]
    errors = (known - screened)[measured]
    usual = DEVIATIONS * errors.std(ddof=1)
    worst = BEYOND_THE_WORST * np.maximum.accumulate(np.r_[0, np.abs(errors - errors.mean())])
    # Errors grow with the lesion's signal, so a tile's worst case is not one from far above it.
    reach = np.searchsorted(screened[measured], screened + 2 * max(usual, worst[-1]), "right")
    return screened + errors.mean(), np.maximum(usual, worst[reach])


def could_be_off(estimates: Logits, margin: Logits) -> NDArray[np.bool_]:
    distance = np.abs(estimates - CUT_OFF_LOGIT)  # an error toward the cut-off moves the score most
    is_safe = (distance > margin) & (expit(distance) - expit(distance - margin) <= TOLERANCE)
    return np.asarray(~is_safe)
