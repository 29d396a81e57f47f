"""Training a cell model: validation chooses the scorer, the window and the cut-off."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, optimize
from scipy.special import expit

from napari_slide2pixel.models.card import Growth, Pooling
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.windows import BLOCKS, fewest_cells, in_parts, window_of
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.calls import CUT_OFF_LOGIT, are_suspected
from napari_slide2pixel.scoring.readouts import split_blocks
from napari_slide2pixel.training.bags import BlockBags, Indices
from napari_slide2pixel.training.cell_filters import STARTS, Filters, candidate_names, fit_filters
from napari_slide2pixel.training.cut_off import choose_cut_off
from napari_slide2pixel.training.figures import Logits, SlideLabels, cross_entropy
from napari_slide2pixel.training.records import CellChoice

WINDOW_BLOCKS = (2, 1, 3, 4)
"""The sides of the windows that are tried. A tie goes to the earlier one."""
_LOWEST_CUT_OFF, _SLOPES = 0.1, (0.5, 3.0)
_FALSE_ALARMS = 0.1  # the share of larger healthy slides that may be suspected by chance
_MOST_DOUBLINGS = 30


@dataclass(frozen=True)
class CellFit:
    """A trained cell model, with its cross-validation."""

    head: CellHead
    choice: CellChoice
    fold_choices: list[CellChoice]
    test_logits: Logits
    """Each slide's, from a scorer that did not see its part, and a choice made on the others."""


def fit_cells(
    bags: BlockBags,
    parts: Sequence[Indices],
    cells: int,
    sensitivity: float,
    progress: Progress,
) -> CellFit:
    """Train on tiles of `cells` a side. Every part is tested once."""
    filters, labels = fit_filters(bags, parts, progress), bags.labels
    halves = np.empty((len(bags), len(candidate_names()), len(WINDOW_BLOCKS), 2))
    tiles = np.empty(len(bags))
    for fold, part in enumerate(parts):
        progress("Testing", fold, len(parts))
        for index in part:
            rows = np.asarray(bags.items[index])
            halves[index] = _top_windows(rows, bags.places[index], filters, fold, cells)
            tiles[index] = split_blocks(rows)[0].sum(dtype=float) / BLOCKS**2
    tops = halves.max(axis=-1)

    test_logits, fold_choices = np.empty(len(bags)), []
    for part in parts:
        others = np.setdiff1d(np.arange(len(bags)), part)
        choice, place = _choose(tops[others], labels[others], cells, sensitivity)
        test_logits[part] = choice.slope * (tops[part][:, *place] - choice.cut_off)
        fold_choices.append(choice)

    choice, place = _choose(tops, labels, cells, sensitivity)
    weight, bias = filters.weights[-1, place[0]], filters.biases[-1, place[0]]
    healthy = -choice.slope * choice.cut_off
    healthy_halves = choice.slope * halves[labels == 0][:, *place] + healthy
    growth = _growth(healthy_halves, tiles[labels == 0])
    pooling = Pooling(cells=cells, window=choice.window, healthy_logit=healthy, growth=growth)
    head = CellHead(choice.slope * weight[None], choice.slope * bias[None] + healthy, pooling)
    return CellFit(head.eval(), choice, fold_choices, test_logits)


def _top_windows(
    rows: NDArray[np.floating], places: NDArray[np.integer], filters: Filters, fit: int, cells: int
) -> NDArray[np.float64]:
    """Return (candidates, windows, 2): the best square of blocks in each half of a slide."""
    shares, means = split_blocks(rows.astype(np.float16, copy=False))
    scores = np.vstack(
        [
            filters.scores(torch.from_numpy(means[part]).flatten(0, 1).float())[:, fit]
            for part in in_parts(len(rows))
        ]
    )
    down, across = np.divmod(np.arange(BLOCKS**2), BLOCKS)
    corners = (places - places.min(axis=0)) * BLOCKS
    ys, xs = (corners[:, 1, None] + down).ravel(), (corners[:, 0, None] + across).ravel()
    planes = np.zeros((1 + scores.shape[1], ys.max() + 1, xs.max() + 1), np.float32)
    planes[:, ys, xs] = shares.ravel() * np.vstack([np.ones(len(scores)), scores.T])
    planes = np.pad(planes, [(0, 0), *[(max(WINDOW_BLOCKS) // 2,) * 2] * 2])
    tops = []
    for blocks in WINDOW_BLOCKS:
        window = window_of(blocks, cells)
        examined, *sums = ndimage.uniform_filter(planes, (1, blocks, blocks), mode="constant")
        means_here = np.array(sums) / np.maximum(examined, fewest_cells(window) / window**2)
        two = np.array_split(means_here[:, examined > 1e-3], 2, axis=1)
        tops.append([half.max(axis=1, initial=two[0].min()) for half in two])
    return np.array(tops, float).transpose(2, 0, 1)


def _growth(halves: NDArray[np.float64], tiles: NDArray[np.float64]) -> Growth:
    """Measure how a healthy slide's logit grows with its area, from each one's two halves."""
    tops, highest = halves.max(axis=1), np.sort(halves, axis=None)[-max(2, len(halves) // 2) :]
    # Two estimates. The first misses a tail that ends, and the second counts slides' own levels.
    by_halves, by_tail = np.mean(tops - halves.mean(axis=1)), np.mean(highest[1:] - highest[0])
    rise = max(min(by_halves, by_tail * np.log(2)), 1e-3)
    # The healthy area in which the cut-off is reached once. Any room below it is used up first.
    room = np.clip((CUT_OFF_LOGIT - tops.max()) / rise, 0, _MOST_DOUBLINGS)
    once = tiles.sum() * 2**room / max(1, are_suspected(tops).sum())
    return Growth(from_tiles=max(tiles.max(), _FALSE_ALARMS * once), per_doubling=rise)


def _choose(
    tops: NDArray[np.float64], labels: SlideLabels, cells: int, sensitivity: float
) -> tuple[CellChoice, tuple[int, int]]:
    """Return the candidate and window that best tell the slides apart, and their indices."""
    overlaps = {at: _overlap(tops[:, *at], labels) for at in np.ndindex(tops.shape[1:])}
    best = min(overlaps.values(), key=np.mean)
    ties = [at for at, overlap in overlaps.items() if _is_tied(overlap, best, labels)]
    starts = [STARTS.index(start) for _, start in candidate_names()]
    candidate, window = min(ties, key=lambda at: (at[1], starts[at[0]], overlaps[at].mean()))
    chosen = tops[:, candidate, window]
    cut_off = max(choose_cut_off(chosen, labels, sensitivity), _LOWEST_CUT_OFF)
    slope = optimize.minimize_scalar(
        lambda slope: cross_entropy(labels, slope * (chosen - cut_off)), bounds=_SLOPES
    ).x
    shrinkage, start = candidate_names()[candidate]
    choice = CellChoice(
        start=start,
        shrinkage=shrinkage,
        window=window_of(WINDOW_BLOCKS[window], cells),
        cut_off=cut_off,
        slope=slope,
    )
    return choice, (candidate, window)


def _overlap(scores: Logits, labels: SlideLabels) -> NDArray[np.float64]:
    """Return for each slide the share of the other class that it is ranked wrongly against.

    The mean is one minus the ROC AUC, but smoothed, so that a wider gap wins where the AUC is 1.
    """
    lesion, healthy = scores[labels == 1], scores[labels == 0]
    wrong = expit(2 * (healthy - lesion[:, None]) / (healthy.std() + 1e-9))
    overlap = np.empty(len(scores))
    overlap[labels == 1], overlap[labels == 0] = wrong.mean(axis=1), wrong.mean(axis=0)
    return overlap


def _is_tied(overlap: NDArray[np.float64], best: NDArray[np.float64], labels: SlideLabels) -> bool:
    """Return whether the difference is within one of DeLong's paired standard errors."""
    worse_by = overlap - best
    variance = sum(own.var() / len(own) for own in (worse_by[labels == 0], worse_by[labels == 1]))
    return bool(worse_by.mean() <= variance**0.5)
