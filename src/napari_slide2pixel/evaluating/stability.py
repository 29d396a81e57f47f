"""Pairs of overlapping tiles from shifted grids, and how well their masks agree (section 4.3)."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from napari_slide2pixel.evaluating.overlap import in_overlap, overlap_iou
from napari_slide2pixel.geometry import Mask, Tile

LEAST_SCORE = 0.2
THRESHOLDS = (0.8, 0.9)


def shifted(tile: Tile) -> list[Tile]:
    """Return the tile moved by a quarter of its side in x, in y, and in both."""
    step = round(tile.size / 4)
    return [
        Tile(tile.x + x, tile.y + y, tile.size) for x, y in ((step, 0), (0, step), (step, step))
    ]


def overlapping(tile: Tile, origin: Tile) -> Iterator[Tile]:
    """Yield the places in the grid that starts at `origin` which share pixels with a tile."""

    def starts(at: int, first: int) -> list[int]:
        before = at - (at - first) % tile.size
        return [before] if before == at else [before, before + tile.size]

    for y, x in product(starts(tile.y, origin.y), starts(tile.x, origin.x)):
        yield Tile(x, y, tile.size)


def pairs_of(
    grids: Sequence[Collection[Tile]], size: int, scores: Mapping[Tile, float]
) -> list[tuple[Tile, Tile]]:
    """Return each pair once. Its first tile is of the earlier grid, and scores above 0.2."""
    origins = [Tile(0, 0, size), *shifted(Tile(0, 0, size))]
    return [
        (first, second)
        for n, grid in enumerate(grids)
        for first in grid
        if scores.get(first, 0) > LEAST_SCORE
        for later, origin in zip(grids[n + 1 :], origins[n + 1 :], strict=True)
        for second in overlapping(first, origin)
        if second in later
    ]


def mask_shift(first: Tile, second: Tile, side: int) -> tuple[int, int]:
    x, y = (round((b - a) * side / first.size) for a, b in zip(first[:2], second[:2], strict=True))
    return x, y


def pair_figures(first: Tile, second: Tile, masks: tuple[Mask, Mask]) -> dict[str, float]:
    """Return how well the masks of two overlapping tiles agree.

    `overlap` is a share of a tile, and `masked_area` the masks' mean share of the overlap.
    """
    shift = mask_shift(first, second, len(masks[0]))
    quarters = 4 - np.abs(mask_shift(first, second, 4))
    return {
        "overlap": float(quarters.prod() / 16),
        "masked_area": float(np.mean(in_overlap(*masks, shift))),
        "iou": overlap_iou(*masks, shift),
    }
