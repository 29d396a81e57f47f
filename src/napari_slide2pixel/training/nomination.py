"""Choosing by the first look the few tiles of a large slide that training computes exactly."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.models.windows import LEAST_OF_A_BLOCK, TileIndices
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.scoring.readouts import best_square, split_blocks
from napari_slide2pixel.training.bags import BlockBags, Indices
from napari_slide2pixel.training.cells import fit_cells
from napari_slide2pixel.training.cut_off import SENSITIVITY
from napari_slide2pixel.training.figures import ranks_above_chance

WHOLE_UP_TO = 32
"""A slide with no more tissue than so many full tiles is computed whole."""
_LEAST_AUC = 0.8


def nominate(
    rough: BlockBags, parts: Sequence[Indices], cells: int, progress: Progress
) -> list[TileIndices] | None:
    """Return each slide's highest tiles, by a scorer that did not see its part.

    None means that the first look cannot tell the lesion, so that all tiles must be computed.
    """
    fit = fit_cells(rough, parts, cells, SENSITIVITY, progress)
    is_sound = roc_auc_score(rough.labels, fit.test_logits) >= _LEAST_AUC
    if not (is_sound and ranks_above_chance(rough.labels, fit.test_logits)):
        return None
    highest = {}
    for number, part in enumerate(parts):
        for index in part:
            shares, means = split_blocks(np.asarray(rough.items[index]))
            logits = fit.block_logits(means, number)
            # Half a tile's best square, and half its best block, which sees a small lesion.
            squares = (best_square(shares.astype(np.float32), logits) * logits).sum(axis=1)
            blocks = np.where(shares >= LEAST_OF_A_BLOCK, logits, logits.min()).max(axis=1)
            highest[index] = np.argsort(-(squares + blocks), kind="stable")[: _count(len(logits))]
    return [highest[index] for index in range(len(rough))]


def ordinary_tiles(count: int) -> NDArray[np.intp]:
    """Return a seeded sample of a slide's tiles, which shows what its tissue is mostly like."""
    return sample_rows(count, _count(count))


def _count(tiles: int) -> int:
    return math.ceil(math.sqrt(tiles))
