"""Figures that need only counts, so that they can be added up tile by tile or slide by slide."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000
Floats = NDArray[np.float64]


def ratio(above: ArrayLike, below: ArrayLike) -> Floats:
    """Divide, giving NaN where `below` is 0."""
    return np.asarray(np.divide(above, np.where(below, below, np.nan)), float)


def auc_from_histograms(negatives: Floats, positives: Floats) -> Floats:
    """Return the ROC AUC from counts in rising bins along the last axis. A shared bin is a tie."""
    beaten = np.cumsum(negatives, -1) - negatives / 2
    return ratio((positives * beaten).sum(-1), positives.sum(-1) * negatives.sum(-1))


def resampled(slides: int, seed: int) -> Floats:
    """Return (resamples, slides): how often each slide is drawn, with replacement."""
    draws = np.random.default_rng(seed).multinomial(slides, np.full(slides, 1 / slides), RESAMPLES)
    return draws.astype(float)


def interval(estimates: Floats, slides: int) -> tuple[float | None, float | None]:
    """Return the middle 95% of the resamples' estimates. One slide gives no interval."""
    defined = estimates[~np.isnan(estimates)]
    if slides < 2 or not defined.size:
        return None, None
    low, high = np.percentile(defined, (2.5, 97.5))
    return float(low), float(high)
