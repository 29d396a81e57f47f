"""Blocks that are known to be lesion, or known not to be, and the edge that outlines teach."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize
from scipy.special import expit

from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.models.card import EDGE
from napari_slide2pixel.models.windows import LEAST_OF_A_BLOCK, block_places
from napari_slide2pixel.scoring.readouts import split_blocks

_MOSTLY, _HARDLY, _FEWEST_AROUND = 0.7, 0.2, 3
_EDGES, _SOFTNESS = (0.3, 0.8), 0.06
_SLIDES_FOR_HALF_THE_TRUST = 8


@dataclass(frozen=True)
class Marks:
    """What is known of one lesion in some tiles of one slide.

    Attributes:
        rows: The tiles' block features.
        places: The tiles, as (column, row) of the slide's grid.
        lesion: (tiles, blocks): the share of each block that is known to be the lesion.
        healthy: The share that is known not to be.
        drawn: Whether each block lies on or beside a reader's own outline, so that all of it that
            is not `lesion` was left out on purpose.
    """

    rows: Features
    places: NDArray[np.integer]
    lesion: Features
    healthy: Features
    drawn: NDArray[np.bool_]

    def blocks(self, *, of_lesion: bool) -> Features:
        """Return (blocks, channels): how the marked blocks differ from the tissue around them.

        Taken as they are, a few slides' stain and organ would be learned with their marks.
        """
        shares, means = split_blocks(self.rows.astype(np.float32))
        # What lies beside a reader's outline teaches the edge. It is too like the lesion for more.
        healthy = self.healthy * ~self.drawn
        own, other = (self.lesion, healthy) if of_lesion else (healthy, self.lesion)
        # A mark that is smaller than a block still gives its best ones.
        is_taken = (own > other) & (own >= _MOSTLY * min(1, own.max(initial=0)))
        is_around = (
            (shares >= LEAST_OF_A_BLOCK) & (np.maximum(own, self.lesion) < _HARDLY) & ~is_taken
        )
        if is_around.sum() < _FEWEST_AROUND:
            return means[:0, 0]
        return np.asarray(means[is_taken] - means[is_around].mean(axis=0))


def fit_edge(marked: Sequence[tuple[Marks, Callable[[Features], Features]]]) -> float:
    """Return the height of the edge at which a model outlines as much as the readers did.

    Each slide's marks come with what gives its blocks' heights above healthy tissue, where 1 is
    the cut-off. The fewer slides have outlines, the nearer it stays to the usual height.
    """
    if not (outlined := sum(bool(marks.drawn.any()) for marks, _ in marked)):
        return EDGE
    heights, shares, truths = np.hstack([_judged(*each) for each in marked])
    found = optimize.minimize_scalar(
        lambda edge: abs(expit((heights - edge) / _SOFTNESS) @ shares - truths.sum()), bounds=_EDGES
    )
    return float(EDGE + (found.x - EDGE) * outlined / (outlined + _SLIDES_FOR_HALF_THE_TRUST))


def _judged(marks: Marks, height_of: Callable[[Features], Features]) -> Features:
    """Return (3, blocks): the judged blocks' heights against the peak nearby, areas and lesion."""
    examined, means = split_blocks(marks.rows.astype(np.float32))
    heights, (ys, xs) = height_of(means), block_places(marks.places)
    plane = np.zeros((ys.max() + 1, xs.max() + 1), np.float32)
    plane[ys, xs] = np.where(examined >= LEAST_OF_A_BLOCK, heights, 0)
    peaks = ndimage.maximum_filter(ndimage.gaussian_filter(plane, 0.4), 5)[ys, xs].clip(1)
    shares = np.where(marks.drawn, examined, marks.healthy)
    truths = np.where(marks.drawn, marks.lesion, 0)
    # A slide with many judged blocks counts for more, but not in proportion.
    weight = 1 / np.sqrt(shares.sum() + 1)
    judged = np.stack([heights / peaks, weight * shares, weight * truths])[:, shares > 0]
    return np.asarray(judged, np.float32)
