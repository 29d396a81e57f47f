"""Areas and shares as text. A small lesion never rounds to nothing."""

import math


def area_text(mm2: float) -> str:
    """Return an area with at least two significant digits, and no unit."""
    decimals = max(1, 1 - math.floor(math.log10(mm2))) if mm2 else 0
    return f"{mm2:.{decimals}f}"


def share_text(share: float) -> str:
    """Return a share from 0 to 1 as a percentage, with as many digits as an area."""
    return f"{area_text(100 * share)}%"


def examined_text(share: float) -> str:
    """Return a percentage, rounded down: 100% means all of the tissue."""
    return f"{math.floor(100 * share + 1e-9)}%"


def size_text(count: float) -> str:
    """Return a number of bytes in MB or GB."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def score_text(score: float, at_most: float | None) -> str:
    """Return a score, marked with ≈ if it is approximate: then it has a most that it can be."""
    return f"{score:.2f}" if at_most is None else f"≈{score:.2f}"


APPROXIMATE_NOTE = (
    "≈ marks a score that rests on the quick first look. The exact one is below 0.5 too."
)
