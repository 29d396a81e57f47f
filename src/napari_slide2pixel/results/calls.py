"""From tile scores to a slide's score, and from a score to the model's call."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from napari_slide2pixel.results.amounts import area_text, examined_text

Call = Literal["suspected", "not found", "check"]
"""What is said of a slide. `check` means that its score cannot be relied on."""

CUT_OFF = 0.5
"""The score from which a lesion is suspected."""
CUT_OFF_LOGIT = float(logit(CUT_OFF))
LEAST_EXAMINED = 0.9
"""The share of the tissue in which a lesion must have been sought, to be called not found."""

UNLIKE_CONTROLS = "unlike controls"
"""What stands for the lesion where slides are compared with their controls."""
UNFAMILIAR = (
    "Unlike the training slides (another stain, organ or scanner?). Its score may mean nothing."
)
SIZE_DOUBT = (
    "Its highest score would count on a smaller slide. On one this large, healthy tissue can reach "
    "it by chance."
)
_CONTROLS_DOUBT = "Most of its controls are suspected, and it scores no higher than they do."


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


def doubts_about(
    examined: float, left_out: Mapping[str, float], *, is_unfamiliar: bool
) -> tuple[str, ...]:
    """Return why a low score would not clear a slide. `left_out` gives each reason's share."""
    doubts = [UNFAMILIAR] if is_unfamiliar else []
    if examined < LEAST_EXAMINED:
        parts = ", ".join(
            f"{share:.0%} is {why}" for why, share in left_out.items() if share >= 0.01
        )
        only = f"Only {examined_text(examined)} of the tissue was examined"
        doubts.insert(0, f"{only}: {parts}." if parts else f"{only}.")
    return tuple(doubts)


def call_of(score: float, doubts: Sequence[str]) -> Call:
    """Return the call for a slide's score, from 0 to 1."""
    if is_suspected(score):
        return "suspected"
    return "check" if doubts else "not found"


class Controls(NamedTuple):
    """The range of a slide's controls, which leaves out the slide itself."""

    slides: int
    logits: tuple[float, float]
    mm2: tuple[float, float] | None
    mostly_suspected: bool
    """Whether most of the cohort's controls are suspected."""

    def __str__(self) -> str:
        low, high = expit(self.logits)
        text = f"{low:.2f} to {high:.2f}"
        if self.mm2 and self.mm2[1]:
            text += f", {area_text(self.mm2[0])} to {area_text(self.mm2[1])} mm²"
        return f"{text} ({self.slides} slides)"

    def revise(
        self, call: Call, doubts: Sequence[str], logit: float
    ) -> tuple[Call, tuple[str, ...]]:
        """Return a slide's call and doubts in their light. No lesion is ever ruled out by them."""
        if self.mostly_suspected and logit <= self.logits[1]:
            return "check", (_CONTROLS_DOUBT, *doubts)
        return call, tuple(doubts)


def call_text(lesion: str, score: float) -> str:
    """Return a score in words. A low one never means that the tissue is normal."""
    if lesion == UNLIKE_CONTROLS:
        return lesion if is_suspected(score) else f"nothing {lesion} found"
    return f"{lesion} suspected" if is_suspected(score) else f"no {lesion} found"


def call_label(lesion: str, call: str) -> str:
    """Return a call as a table shows it. A difference from the controls is no suspicion."""
    return lesion if (lesion, call) == (UNLIKE_CONTROLS, "suspected") else call


def slide_call_text(lesion: str, call: Call, examined: float) -> str:
    """Return a slide's call in words. A lesion is only ever not found in what was examined."""
    if call == "not found":
        return f"{call_text(lesion, 0)} in {examined_text(examined)} of the tissue"
    return "check this slide by eye" if call == "check" else call_text(lesion, 1)


def other_call_text(lesion: str, call: Call) -> str:
    """Return in short the call for a lesion that is not the chosen one."""
    return (
        f"check by eye for {lesion}" if call == "check" else call_text(lesion, call == "suspected")
    )


def unfamiliar_foci_text(count: int, *, are_tiles: bool) -> str:
    """Return the warning about foci, or top tiles, that are unlike anything in training."""
    one, many = ("top tile is", "top tiles are") if are_tiles else ("focus is", "foci are")
    text = f"{count} {one if count == 1 else many} unlike anything in training"
    return f"{text} (other tissue, or an artefact?)." if count else ""
