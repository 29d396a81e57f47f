"""Slide-level figures, and the test of whether anything was learned."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score

Labels = NDArray[np.int64]
Logits = NDArray[np.float64]

SIGNIFICANCE = 0.01


class SlideFigures(BaseModel, frozen=True):
    """Precision and recall are at a score of 0.5, and None where undefined."""

    auc: float
    lesion_free_precision: float | None
    lesion_free_recall: float | None
    lesion_precision: float | None
    lesion_recall: float | None


def slide_figures(labels: Labels, logits: Logits) -> SlideFigures:
    def share(hits: NDArray[np.bool_]) -> float | None:
        return float(hits.mean()) if hits.size else None

    lesion, flagged = labels == 1, logits >= 0
    return SlideFigures(
        auc=roc_auc_score(labels, logits),
        lesion_free_precision=share(~lesion[~flagged]),
        lesion_free_recall=share(~flagged[~lesion]),
        lesion_precision=share(lesion[flagged]),
        lesion_recall=share(flagged[lesion]),
    )


def cross_entropy(labels: Labels, logits: Logits) -> float:
    return float(np.logaddexp(0, np.where(labels == 1, -logits, logits)).mean())


def base_rate_loss(labels: Labels, base_rate: float) -> float:
    """Return the loss of a model that gives every slide the same score."""
    return cross_entropy(labels, np.full(len(labels), np.log(base_rate / (1 - base_rate))))


def ranks_above_chance(labels: Labels, logits: Logits, level: float = SIGNIFICANCE) -> bool:
    """Tell whether lesion slides score higher than shuffled labels would make them."""
    test = mannwhitneyu(logits[labels == 1], logits[labels == 0], alternative="greater")
    return bool(test.pvalue < level)
