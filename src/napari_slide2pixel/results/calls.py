"""From tile scores to a slide's score, and from a score to the model's call."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit

Call = Literal["suspected", "not found", "check"]
"""What the model says of a slide. The stored formats have room for `check`."""

CUT_OFF = 0.5
"""The score from which a lesion is suspected."""
CUT_OFF_LOGIT = float(logit(CUT_OFF))


def slide_logit(tile_logits: ArrayLike) -> float:
    """Pool a slide's tiles: its score is that of its highest tile (eq. 1)."""
    return float(np.max(tile_logits))


def are_suspected(logits: ArrayLike) -> NDArray[np.bool_]:
    """Tell which logits, of tiles or of slides, reach the cut-off."""
    return np.greater_equal(logits, CUT_OFF_LOGIT)


def is_suspected(score: float) -> bool:
    """Tell whether a score, from 0 to 1, reaches the cut-off."""
    return score >= CUT_OFF


def suspected_share(tile_logits: ArrayLike) -> float:
    """Return the share of a slide's tiles that reach the cut-off."""
    return float(np.mean(are_suspected(tile_logits)))


def call_of(score: float) -> Call:
    """Return the call for a slide's score, from 0 to 1."""
    return "suspected" if is_suspected(score) else "not found"


def call_text(lesion: str, score: float) -> str:
    """Return the call in words. A low score never means that the tissue is normal."""
    return f"{lesion} suspected" if is_suspected(score) else f"no {lesion} found"
