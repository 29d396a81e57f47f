"""Training any head on a study's features: the final fit, and its cross-validation."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import nn

from napari_slide2pixel.models.familiarity import PEAKS, FamiliarTiles
from napari_slide2pixel.models.head import tile_logits
from napari_slide2pixel.models.windows import BLOCKS, in_parts
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.scoring.cells import familiar_sample
from napari_slide2pixel.scoring.readouts import best_square, split_blocks
from napari_slide2pixel.training.bags import Bags, BlockBags, Indices
from napari_slide2pixel.training.cells import CellFit
from napari_slide2pixel.training.cut_off import choose_cut_off
from napari_slide2pixel.training.figures import ranks_above_chance, slide_figures
from napari_slide2pixel.training.fit import HeadChoice, fit_with_restarts, nothing_learned
from napari_slide2pixel.training.records import CellChoice, FitRecord, FoldRecord
from napari_slide2pixel.training.splits import Split
from napari_slide2pixel.training.validation import (
    cross_validate,
    fit_record,
    studies_of,
)


@dataclass(frozen=True)
class TrainedHead:
    """A head, with all that was measured while it was trained."""

    head: nn.Module
    final: FitRecord
    folds: list[FoldRecord]
    tested: pd.DataFrame
    """The fold and the logit of each test slide, under its index."""
    familiar: FamiliarTiles


def train_tile_head(
    bags: Bags,
    studies: Sequence[str],
    split: Split,
    seed: int,
    choice: HeadChoice,
    sensitivity: float,
    finished: Path,
    progress: Progress,
) -> TrainedHead:
    """Train the paper's head, or the linear scorer. `finished` keeps the folds of a stopped run."""
    folds, tested = cross_validate(bags, studies, split, seed, choice, finished, progress)
    _require_signal(bags, folds, tested)
    final = fit_with_restarts(bags, split.parts[::-1], seed, choice, progress, signal_shown=True)
    labels, logits = bags.labels[tested.index], tested["logit"].to_numpy(copy=True)
    *_, last_bias = final.head.parameters()
    last_bias[1] -= choose_cut_off(logits, labels, sensitivity)
    for number, fold in enumerate(folds):  # each is judged at the cut-off that the others give
        own = (tested["fold"] == number + 1).to_numpy()
        placed = logits[own] - choose_cut_off(logits[~own], labels[~own], sensitivity)
        tested.loc[own, "logit"] = placed
        folds[number] = fold.model_copy(update=dict(slide_figures(labels[own], placed)))

    def peaks(bag: np.ndarray) -> np.ndarray:
        return np.asarray(bag[np.argsort(-tile_logits(final.head, bag))[:PEAKS]])

    familiar = FamiliarTiles.of(bags.items, _views(bags, peaks), bags.labels, split.parts, progress)
    return TrainedHead(final.head, fit_record(final, studies), folds, tested, familiar)


def judge_cell_head(
    fit: CellFit, bags: BlockBags, studies: Sequence[str], split: Split, progress: Progress
) -> TrainedHead:
    """Return a cell model's fit with its records, unless it could be chance."""
    everyone = np.arange(len(bags))

    def record(choice: CellChoice, slides: Indices) -> FitRecord:
        return FitRecord(
            head="cells",
            learned=True,
            epoch=None,
            training_losses=[],
            validation_losses=[],
            training_studies=studies_of(slides, studies),
            validation_studies=studies_of(slides, studies),
            choice=choice,
        )

    folds, tables = [], []
    for number, (part, choice) in enumerate(zip(split.parts, fit.fold_choices, strict=True), 1):
        logits = fit.test_logits[part]
        folds.append(
            FoldRecord(
                **record(choice, np.setdiff1d(everyone, part)).model_dump(),
                **slide_figures(bags.labels[part], logits).model_dump(),
                test_studies=studies_of(part, studies),
            )
        )
        tables.append(pd.DataFrame({"fold": number, "logit": logits}, index=part))
    _require_signal(bags, folds, tested := pd.concat(tables))
    means, peaks = (
        _views(bags, view) for view in (_tile_means, partial(_best_squares, fit.head.weight[0]))
    )
    familiar = FamiliarTiles.of(means, peaks, bags.labels, split.parts, progress)
    return TrainedHead(fit.head, record(fit.choice, everyone), folds, tested, familiar)


@dataclass(frozen=True)
class _View:
    """Something of a slide's features, read and computed when asked for."""

    bag: ArrayLike
    of: Callable[[np.ndarray], np.ndarray]

    def __array__(self, dtype: None = None, copy: bool | None = None) -> np.ndarray:
        return self.of(np.asarray(self.bag))


def _views(bags: Bags, of: Callable[[np.ndarray], np.ndarray]) -> list[_View]:
    return [_View(bag, of) for bag in bags.items]


def _tile_means(rows: np.ndarray) -> np.ndarray:
    """Return the mean features of a sample of a slide's tiles."""
    shares, means = split_blocks(rows)
    sample = familiar_sample(shares.mean(axis=1))
    weights = shares[sample].astype(np.float32)
    weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("tb,tbc->tc", weights, means[sample].astype(np.float32)))


def _best_squares(weight: torch.Tensor, rows: np.ndarray) -> np.ndarray:
    """Return the features of the best square of blocks, in each of a slide's best tiles."""
    shares, means = split_blocks(rows)
    parts = (torch.from_numpy(means[part]).float() @ weight for part in in_parts(len(rows)))
    scores = torch.cat(list(parts)).numpy()
    weights = best_square(shares.astype(np.float32), scores)
    is_sliver = shares.sum(axis=1) < min(BLOCKS / 2, shares.sum(axis=1).max())
    top = np.lexsort((-(weights * scores).sum(axis=1), is_sliver))[:PEAKS]
    return np.asarray(np.einsum("tb,tbc->tc", weights[top], means[top].astype(np.float32)))


def _require_signal(bags: Bags, folds: Sequence[FoldRecord], tested: pd.DataFrame) -> None:
    if not ranks_above_chance(bags.labels[tested.index], tested["logit"].to_numpy()):
        auc = statistics.mean(fold.auc for fold in folds)
        raise nothing_learned(
            f"a cross-validated AUC of {auc:.2f} on {len(tested)} test slides could be chance"
        )
