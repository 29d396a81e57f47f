"""Teaching the first look to foretell a cell model's logits, and measuring how far it errs."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from napari_slide2pixel.encoders.runtimes.engine import Features, give_memory_back
from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.models.windows import BLOCKS, LEAST_OF_A_BLOCK, TileIndices
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.scoring.readouts import split_blocks
from napari_slide2pixel.training.distilling import Lessons, distil

_SHRINKAGE = 0.02
_LESION_WEIGHT = 4  # its blocks are few, and the errors that matter are theirs
_DEVIATIONS, _FEWEST_SQUARES = 3, 50
FEWEST_LESSONS, _MOST_LESSONS = 200, 512


LookAgain = Callable[[int, TileIndices], tuple[Features, Mask]]
"""Gives the first look's whole maps of some of one slide's tiles, and their examined cells."""


class Pairs:
    """Slides' tiles as the first look saw them, and as the encoder did. Read when iterated.

    Args:
        slides: For each slide, its part of the split and both sets of block features, of the same
            tiles.
    """

    def __init__(self, slides: Sequence[tuple[int, object, object]]) -> None:
        self._slides, self.parts = slides, 1 + max(part for part, _, _ in slides)
        self.part_of = np.array([part for part, _, _ in slides])

    def with_logits(
        self, head: CellHead
    ) -> Iterable[tuple[int, Features, torch.Tensor, torch.Tensor]]:
        """Yield each slide's part, its blocks' shares and first looks, and their exact logits."""
        for part, rough, exact in self._slides:
            (shares, seen), (_, means) = (split_blocks(np.asarray(own)) for own in (rough, exact))
            logits = torch.from_numpy(means).float() @ head.weight[0] + head.bias
            with_ones = torch.nn.functional.pad(torch.from_numpy(seen).float(), (0, 1), value=1)
            yield part, shares.astype(np.float32), with_ones, logits


def with_first_look(
    head: CellHead, pairs: Pairs, look_again: LookAgain, progress: Progress
) -> CellHead:
    """Return a head that can estimate its logits from the first look's features.

    The estimate is a ridge regression's. With enough tiles a distilled network's is averaged
    with it. That does not replace it: a line still rises for a lesion unlike any in training.
    """
    halfway, products, moments = head.pooling.healthy_logit / 2, torch.zeros(0), torch.zeros(0)
    for part, shares, seen, logits in pairs.with_logits(head):
        if not len(products):
            moments = torch.zeros(pairs.parts, seen.shape[-1], dtype=torch.float64)
            products = moments.new_zeros(*moments.shape, seen.shape[-1])
        is_tissue = torch.from_numpy(shares >= LEAST_OF_A_BLOCK)
        seen, logits = seen[is_tissue], logits[is_tissue]
        weighted = seen.T * torch.where(logits > halfway, _LESION_WEIGHT, 1)
        products[part] += weighted @ seen
        moments[part] += weighted @ logits
    whole = products.sum(0), moments.sum(0)
    unseen = [_ridge(whole[0] - own, whole[1] - moments[n]) for n, own in enumerate(products)]

    (slides, blocks), look, network = _blocks_both_ways(head, pairs, unseen), _ridge(*whole), None
    if len(rows := _lesson_rows(blocks, halfway)) >= FEWEST_LESSONS:
        blocks = blocks[:, rows]
        shares, logits, _ = torch.from_numpy(blocks)
        weights = (shares >= LEAST_OF_A_BLOCK) * torch.where(logits > halfway, _LESION_WEIGHT, 1)
        parts = torch.from_numpy(pairs.part_of[slides[rows]])
        lessons = Lessons(*_whole_maps(slides, rows, look_again), logits, weights, parts)
        network, estimates = distil(lessons, head.pooling.healthy_logit, progress)
        blocks[2], look = (blocks[2] + estimates.numpy()) / 2, look / 2
    exact, rough = _squares(blocks, 2)
    if len(exact) < _FEWEST_SQUARES or (line := np.polyfit(exact, rough, 1))[0] <= 0:
        return head
    # A regression draws estimates toward the healthy mean. Undone, a lesion is not underrated.
    look[-1] -= line[1]
    for last in network[-1].parameters() if network else ():
        last.div_(2 * line[0])
    sides, squared_errors = [], []
    for side in range(1, BLOCKS + 1):
        exact, rough = _squares(blocks, side)
        if len(exact) >= _FEWEST_SQUARES:
            count = max(_FEWEST_SQUARES, np.sum(np.abs(exact) < -halfway))
            errors = (exact - (rough - line[1]) / line[0])[np.argsort(np.abs(exact))[:count]]
            sides.append(side * head.pooling.cells / BLOCKS)
            squared_errors.append(np.mean(errors**2))
    # A small window errs far more than a large one.
    margin = _DEVIATIONS * float(np.interp(head.pooling.window, sides, squared_errors)) ** 0.5
    pooling = head.pooling.model_copy(update={"look_margin": margin})
    return CellHead(head.weight.data, head.bias.data, pooling, look / line[0], network).eval()


def _ridge(products: torch.Tensor, moments: torch.Tensor) -> torch.Tensor:
    """Solve for standardised features, of which the last is 1 and is not shrunk."""
    count = products[-1, -1].clamp(min=1)
    spread = (products.diagonal() / count - (products[-1] / count) ** 2).clamp(min=0).sqrt()
    penalty = _SHRINKAGE * count * (spread + 0.05 * spread.mean() + 1e-6) ** 2
    penalty[-1] = 1e-6
    return torch.asarray(torch.linalg.solve(products + penalty.diag(), moments)).float()


def _blocks_both_ways(
    head: CellHead, pairs: Pairs, unseen: Sequence[torch.Tensor]
) -> tuple[TileIndices, Features]:
    """Return each tile's slide, and (3, tiles, rows, columns) for the tiles' blocks.

    Those are each block's share, exact logit and estimated logit.
    """
    found = [
        np.stack([shares, logits, seen @ unseen[part]])
        for part, shares, seen, logits in pairs.with_logits(head)
    ]
    slides = np.repeat(np.arange(len(found)), [own.shape[1] for own in found])
    return slides, np.hstack(found).reshape(3, -1, BLOCKS, BLOCKS)


def _lesson_rows(blocks: Features, halfway: float) -> TileIndices:
    """Return a sample of tiles to distil from. Up to half of them may hold a lesion."""
    tops = np.where(blocks[0] >= LEAST_OF_A_BLOCK, blocks[1], -np.inf).max(axis=(1, 2))
    ranked = np.argsort(-tops, kind="stable")[: np.isfinite(tops).sum()]
    high, low = np.split(ranked, [min(np.sum(tops > halfway), len(ranked) // 3)])
    high = high[sample_rows(len(high), _MOST_LESSONS // 2)]
    return np.union1d(high, low[sample_rows(len(low), _MOST_LESSONS - len(high))])


def _whole_maps(
    slides: TileIndices, rows: TileIndices, look_again: LookAgain
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the first look's maps, and the examined cells, for some `rows` of all tiles."""
    give_memory_back()
    seen, examined = torch.zeros(0), []
    for slide in np.unique(slides[rows]).tolist():
        is_own = slides[rows] == slide
        maps, cells = look_again(slide, rows[is_own] - np.searchsorted(slides, slide))
        if not len(seen):  # filled in place, as it is large
            shape, layout = (len(rows), *maps.shape[1:]), torch.channels_last
            seen = torch.empty(shape, dtype=torch.float16, memory_format=layout)
        seen[is_own] = torch.from_numpy(maps)
        examined.append(torch.from_numpy(cells))
    give_memory_back()
    return seen, torch.cat(examined)


def _squares(blocks: Features, side: int) -> tuple[Features, Features]:
    """Return the exact and the estimated logit of the squares of blocks that hold tissue."""
    shares, *logits = sliding_window_view(blocks, (side, side), (2, 3))
    filled = shares.mean(axis=(-2, -1))
    is_tissue = filled >= LEAST_OF_A_BLOCK
    exact, rough = ((shares * own).mean(axis=(-2, -1))[is_tissue] for own in logits)
    return exact / filled[is_tissue], rough / filled[is_tissue]
