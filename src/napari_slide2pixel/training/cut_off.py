"""Where a score of 0.5 is put, from the scores of slides that the scorer did not see."""

import numpy as np

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.training.figures import Logits, SlideLabels

SENSITIVITY = 0.9


def require_sensitivity(sensitivity: float) -> None:
    if not 0 < sensitivity <= 1:
        raise Slide2PixelError(
            f"A sensitivity of {sensitivity:g} is no share. Give one above 0 and up to 1, such as "
            f"{SENSITIVITY}."
        )


def choose_cut_off(scores: Logits, labels: SlideLabels, sensitivity: float) -> float:
    """Return the cut-off with the most sensitivity plus specificity, of those sensitive enough.

    It lies a quarter of the way from one slide's score to the next, so near the healthy side of a
    gap between the classes. A new lesion may be fainter than any that was seen, and blur or a pale
    stain lowers a lesion's score more than it raises healthy tissue's.
    """
    ordered = np.unique(scores)
    candidates = np.r_[ordered[0] - 1e-6, ordered[:-1] + np.diff(ordered) / 4]
    lesion, healthy = np.sort(scores[labels == 1]), np.sort(scores[labels == 0])
    found = 1 - np.searchsorted(lesion, candidates) / len(lesion)
    cleared = np.searchsorted(healthy, candidates) / len(healthy)
    merit = np.where(found >= sensitivity - 1e-9, (found + cleared).round(9), -1)
    return float(candidates[merit.argmax()])
