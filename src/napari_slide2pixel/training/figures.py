"""Slide-level figures, and the test of whether anything was learned."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score

from napari_slide2pixel.results.calls import are_suspected
from napari_slide2pixel.training.records import SlideFigures

SlideLabels = NDArray[np.int64]
Logits = NDArray[np.float64]

SIGNIFICANCE = 0.01


def slide_figures(labels: SlideLabels, logits: Logits) -> SlideFigures:
    def share(hits: NDArray[np.bool_]) -> float | None:
        return float(hits.mean()) if hits.size else None

    lesion, flagged = labels == 1, are_suspected(logits)
    return SlideFigures(
        auc=roc_auc_score(labels, logits),
        lesion_free_precision=share(~lesion[~flagged]),
        lesion_free_recall=share(~flagged[~lesion]),
        lesion_precision=share(lesion[flagged]),
        lesion_recall=share(flagged[lesion]),
        found=(int(flagged[lesion].sum()), int(lesion.sum())),
        cleared=(int((~flagged[~lesion]).sum()), int((~lesion).sum())),
    )


def auc_within(labels: SlideLabels, logits: Logits, studies: Sequence[str]) -> dict[str, float]:
    """Return the AUC of each study that has both classes."""
    members = {study: np.array(studies) == study for study in sorted(set(studies) - {""})}
    return {
        study: float(roc_auc_score(labels[own], logits[own]))
        for study, own in members.items()
        if np.ptp(labels[own])
    }


def cross_entropy(labels: SlideLabels, logits: Logits) -> float:
    return float(np.logaddexp(0, np.where(labels == 1, -logits, logits)).mean())


def base_rate_loss(labels: SlideLabels, base_rate: float) -> float:
    """Return the loss of a model that gives every slide the same score."""
    return cross_entropy(labels, np.full(len(labels), np.log(base_rate / (1 - base_rate))))


def ranks_above_chance(labels: SlideLabels, logits: Logits, level: float = SIGNIFICANCE) -> bool:
    """Tell whether lesion slides score higher than shuffled labels would make them."""
    test = mannwhitneyu(logits[labels == 1], logits[labels == 0], alternative="greater")
    return bool(test.pvalue < level)
