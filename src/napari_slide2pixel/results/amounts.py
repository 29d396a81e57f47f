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
