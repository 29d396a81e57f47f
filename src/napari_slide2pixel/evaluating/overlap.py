"""How an explanation's mask overlaps an annotation or another mask, and what chance would give.

Masks are boolean arrays of one tile, (L, L). An undefined value is NaN.
"""

import math

import numpy as np
from scipy import fft

from napari_slide2pixel.geometry import Mask


def intersection(mask: Mask, annotation: Mask) -> float:
    """Return 1 if the two share a pixel, else 0 (eq. 7). Undefined with nothing annotated."""
    return float((mask & annotation).any()) if annotation.any() else math.nan


def intersection_chance(mask: Mask, annotation: Mask) -> float:
    """Return the intersection's mean over every cyclic shift of the mask."""
    if not annotation.any():
        return math.nan
    spectrum = fft.rfft2(mask.astype(np.float32)).conj() * fft.rfft2(annotation.astype(np.float32))
    shared_pixels = fft.irfft2(spectrum, mask.shape)
    return float(np.mean(shared_pixels > 0.5))


def precision(mask: Mask, annotation: Mask, threshold: float) -> float:
    """Return shared pixels / ((1 - t) L²) (eq. 8). Undefined with nothing annotated, or t = 1."""
    if threshold >= 1 or not annotation.any():
        return math.nan
    return float(np.count_nonzero(mask & annotation) / ((1 - threshold) * mask.size))


def precision_chance(annotation: Mask) -> float:
    """Return the annotated share of the tile: the precision of a mask thrown at random."""
    return float(annotation.mean()) if annotation.any() else math.nan


def in_overlap(first: Mask, second: Mask, shift: tuple[int, int]) -> tuple[Mask, Mask]:
    """Return the part of each of two tiles' masks that the other tile sees too."""

    def part(mask: Mask, x: int, y: int) -> Mask:
        return mask[max(y, 0) : min(y, 0) or None, max(x, 0) : min(x, 0) or None]

    return part(first, *shift), part(second, -shift[0], -shift[1])


def overlap_iou(first: Mask, second: Mask, shift: tuple[int, int] = (0, 0)) -> float:
    """Return two tiles' masks' intersection over union, inside the tiles' overlap (eq. 9).

    `shift` is the second tile's (x, y) less the first's, in mask pixels. Undefined where neither
    mask reaches the overlap.
    """
    a, b = in_overlap(first, second, shift)
    union = np.count_nonzero(a | b)
    return float(np.count_nonzero(a & b) / union) if union else math.nan


def iou_chance(threshold: float) -> float:
    """Return (1 - t) / (1 + t), the IoU of two random masks (eq. 14)."""
    return (1 - threshold) / (1 + threshold)
