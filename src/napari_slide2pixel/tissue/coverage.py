"""How much of a slide's tissue is examined, and where and why the rest is not."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.tracing import traced
from napari_slide2pixel.geometry import Box, Mask


class LeftOut(IntEnum):
    """Why a piece of tissue is not examined."""

    IN_TILES_WITH_GLASS = 1
    UNDER_PEN = 2
    OUTSIDE_THE_REGION = 3
    OUT_OF_FOCUS = 4
    FOLDED = 5

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


_FLAWS = (LeftOut.UNDER_PEN, LeftOut.OUT_OF_FOCUS, LeftOut.FOLDED)


@dataclass(frozen=True, eq=False)
class Patch:
    """One connected piece of tissue that a reader must examine by eye.

    Attributes:
        reason: `under pen`, `out of focus` or `folded`.
        outline: Its shapely polygon, in level-0 pixels of the whole scan.
        mm2: Its area in mm².
    """

    reason: str
    outline: BaseGeometry
    mm2: float


@dataclass(frozen=True, eq=False)
class Coverage:
    """How much of a slide's tissue is examined.

    Attributes:
        share: The examined part of the tissue, from 0 to 1.
        partial: Whether the user kept tissue from being scored.
        unexamined: The tissue that is left out, on an overview of the slide.
        step: Level-0 pixels along the side of one pixel of `unexamined`.
        reasons: Of the same shape: a `LeftOut` value where tissue is left out, and 0 elsewhere.
            None in results of format version 1.
        mpp: The slide's pixel size in µm.
    """

    share: float
    partial: bool
    unexamined: Mask
    step: int
    reasons: NDArray[np.uint8] | None = None
    mpp: float = 0

    @cached_property
    def left_out(self) -> dict[str, float]:
        """For each reason that applies, its share of all tissue, the largest first."""
        if self.reasons is None:
            return {}
        counts = np.bincount(self.reasons[self.unexamined], minlength=max(LeftOut) + 1)
        ordered = sorted(LeftOut, key=lambda reason: -counts[reason])
        rest = 1 - self.share
        return {str(each): rest * counts[each] / counts.sum() for each in ordered if counts[each]}

    @cached_property
    def patches(self) -> list[Patch]:
        """The pieces that lie under pen, are out of focus or are folded, the largest first."""
        patches = []
        for reason in (each for each in _FLAWS if str(each) in self.left_out):
            labels, _ = ndimage.label(self.reasons == reason, np.ones((3, 3)))
            for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
                own = labels[rows, columns] == number
                box = Box(*(self.step * n for n in (columns.start, rows.start, *own.shape[::-1])))
                outline = traced(own, box)
                patches.append(Patch(str(reason), outline, outline.area * (self.mpp / 1000) ** 2))
        return sorted(patches, key=lambda patch: -patch.mm2)

    def less(self, tissue: Mask, flaws: dict[LeftOut, Mask]) -> "Coverage":
        """Return the coverage without some more of the tissue.

        Args:
            tissue: All of the slide's tissue, on the overview.
            flaws: What else is left out, under its reason.
        """
        assert self.reasons is not None
        reasons = self.reasons.copy()
        for reason, where in flaws.items():
            reasons[where] = reason
        share = 1 - np.count_nonzero(reasons) / np.count_nonzero(tissue)
        return replace(self, share=float(share), unexamined=reasons > 0, reasons=reasons)
