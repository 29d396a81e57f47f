"""Training a cell model: validation chooses the scorer, the window and the cut-off."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, optimize
from scipy.special import expit

from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.models.card import Growth, Pooling
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.windows import (
    BLOCKS,
    LEAST_OF_A_BLOCK,
    block_places,
    fewest_cells,
    in_parts,
    window_of,
)
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.calls import CUT_OFF_LOGIT, are_suspected
from napari_slide2pixel.scoring.readouts import split_blocks
from napari_slide2pixel.training.bags import BlockBags, Indices, PassedOver
from napari_slide2pixel.training.blocks import MARKED_HEALTHY, Filters, Known
from napari_slide2pixel.training.cell_filters import (
    STARTS,
    candidate_names,
    fit_filters,
)
from napari_slide2pixel.training.cut_off import choose_cut_off
from napari_slide2pixel.training.figures import Logits, SlideLabels, cross_entropy
from napari_slide2pixel.training.marks import Marks, fit_edge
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
    unseen: Filters
    """The chosen scorer, in logits, of each fit: leaving out each part in turn, and last none."""

    def block_logits(self, means: Features, fit: int = -1) -> Features:
        """Return (tiles, blocks) from (tiles, blocks, channels)."""
        weight, bias = self.unseen.weights[fit, 0], self.unseen.biases[fit, 0]
        parts = (torch.from_numpy(means[part]).float() @ weight for part in in_parts(len(means)))
        return np.asarray(torch.cat(list(parts)) + bias)


def fit_cells(
    bags: BlockBags,
    parts: Sequence[Indices],
    cells: int,
    sensitivity: float,
    progress: Progress,
    marked: Sequence[tuple[int | None, Marks]] = (),
    most_healthy: float = MARKED_HEALTHY,
    before: Sequence[CellChoice] = (),
    copies: Sequence[int] = (),
) -> CellFit:
    """Train on tiles of `cells` a side. Every part is tested once.

    Each of `marked` comes with the part that must be tested without it, or with None. Their
    healthy blocks make up `most_healthy` of the background, at the most. The choices of `before`,
    for each part and last for all, stand unless another is clearly better. The slides of `copies`
    count once more in fitting and choosing a scorer.
    """
    ill, sound = ([(n, own.blocks(of_lesion=it)) for n, own in marked] for it in (True, False))
    everyone, labels = np.arange(len(bags)), bags.labels
    taken = np.array([*everyone, *copies], np.intp)
    filters = fit_filters(
        bags.labelled(taken, labels[taken]),
        [np.flatnonzero(np.isin(taken, part)) for part in parts],
        Known(ill, sound, most_healthy),
        progress,
    )
    halves = np.empty((len(bags), len(candidate_names()), len(WINDOW_BLOCKS), 2))
    tiles = np.empty(len(bags))
    for fold, part in enumerate(parts):
        progress("Testing", fold, len(parts))
        for index in part:
            rows, rest = np.asarray(bags.items[index]), bags.rest_of(index)
            halves[index] = _top_windows(rows, bags.places[index], rest, filters, fold, cells)
            tiles[index] = (split_blocks(rows)[0].sum(dtype=float) + rest.shares.sum()) / BLOCKS**2
    tops = halves.max(axis=-1)

    def choose(slides: Indices, fit: int) -> tuple[CellChoice, tuple[int, int]]:
        kept = before[fit if len(before) == len(parts) + 1 else -1] if before else None
        return _choose(tops, labels, taken[np.isin(taken, slides)], cells, sensitivity, kept)

    test_logits, fold_choices = np.empty(len(bags)), []
    for fold, part in enumerate(parts):
        choice, place = choose(np.setdiff1d(everyone, part), fold)
        test_logits[part] = choice.slope * (tops[part][:, *place] - choice.cut_off)
        fold_choices.append(choice)

    choice, place = choose(everyone, -1)
    healthy = -choice.slope * choice.cut_off
    healthy_halves = choice.slope * halves[labels == 0][:, *place] + healthy
    growth = _growth(healthy_halves, tiles[labels == 0])
    weights, biases = (each[:, place[0], None] for each in (filters.weights, filters.biases))

    def heights(fit: int, means: Features) -> Features:
        return np.asarray((means @ weights[fit, 0].numpy() + biases[fit].item()) / choice.cut_off)

    edge = fit_edge([(own, partial(heights, -1 if n is None else n)) for n, own in marked])
    pooling = Pooling(
        cells=cells, window=choice.window, healthy_logit=healthy, growth=growth, edge=edge
    )
    unseen = Filters(choice.slope * weights, choice.slope * biases + healthy)
    head = CellHead(unseen.weights[-1].clone(), unseen.biases[-1].clone(), pooling)
    return CellFit(head.eval(), choice, fold_choices, test_logits, unseen)


def _top_windows(
    rows: NDArray[np.floating],
    places: NDArray[np.integer],
    rest: PassedOver,
    filters: Filters,
    fit: int,
    cells: int,
) -> NDArray[np.float64]:
    """Return (candidates, windows, 2): the best square of blocks in each half of a slide.

    The `rest` of its tiles count as its usual tissue. Taken for glass, they would leave a window at
    a tile's edge with fewer blocks to average than scoring gives it.
    """
    shares, means = split_blocks(rows.astype(np.float16, copy=False))
    scores = np.vstack(
        [
            filters.scores(torch.from_numpy(means[part]).flatten(0, 1).float())[:, fit]
            for part in in_parts(len(rows))
        ]
    )
    usual = np.median(scores[shares.ravel() >= min(LEAST_OF_A_BLOCK, shares.max())], axis=0)
    scores = np.vstack([scores, np.broadcast_to(usual, (rest.shares.size, len(usual)))])
    shares = np.vstack([shares, rest.shares])
    ys, xs = (each.ravel() for each in block_places(np.vstack([places, rest.places])))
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
    tops: NDArray[np.float64],
    labels: SlideLabels,
    slides: Indices,
    cells: int,
    sensitivity: float,
    before: CellChoice | None,
) -> tuple[CellChoice, tuple[int, int]]:
    """Return the candidate and window that best tell some slides apart, and their indices.

    A slide may be given more than once. The sensitivity holds with each counted once, too.
    """
    tops, labels, (_, once) = tops[slides], labels[slides], np.unique(slides, return_index=True)
    overlaps = {at: _overlap(tops[:, *at], labels) for at in np.ndindex(tops.shape[1:])}
    best = min(overlaps.values(), key=np.mean)
    ties = [at for at, overlap in overlaps.items() if _is_tied(overlap, best, labels)]
    starts = [(not shrinkage, STARTS.index(start)) for shrinkage, start in candidate_names()]
    kept = before and (before.shrinkage, before.start, before.window)
    is_new = {
        at: (*candidate_names()[at[0]], window_of(WINDOW_BLOCKS[at[1]], cells)) != kept
        for at in ties
    }
    candidate, window = min(
        ties, key=lambda at: (is_new[at], at[1], starts[at[0]], overlaps[at].mean())
    )
    chosen = tops[:, candidate, window]
    cut_off = choose_cut_off(chosen, labels, sensitivity)
    if np.mean(chosen[once][labels[once] == 1] >= cut_off) < sensitivity - 1e-9:
        cut_off = choose_cut_off(chosen[once], labels[once], sensitivity)
    cut_off = max(cut_off, _LOWEST_CUT_OFF)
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
