"""Training any head on a study's features: the final fit, and its cross-validation."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from torch import nn

from napari_slide2pixel.models.familiarity import FamiliarTiles
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.scoring.cells import familiar_sample
from napari_slide2pixel.scoring.readouts import split_blocks
from napari_slide2pixel.training.bags import Bags, BlockBags, Indices
from napari_slide2pixel.training.cells import fit_cells
from napari_slide2pixel.training.figures import ranks_above_chance, slide_figures
from napari_slide2pixel.training.fit import HeadChoice, fit_with_restarts, nothing_learned
from napari_slide2pixel.training.records import CellChoice, FitRecord, FoldRecord
from napari_slide2pixel.training.splits import Split
from napari_slide2pixel.training.validation import (
    cross_validate,
    fit_record,
    studies_of,
    validation_logits,
)


@dataclass(frozen=True)
class TrainedHead:
    """A head, with all that was measured while it was trained."""

    head: nn.Module
    final: FitRecord
    folds: list[FoldRecord]
    tested: pd.DataFrame
    """The fold and the logit of each test slide, under its index."""
    validation: "pd.Series[float]"
    familiar: FamiliarTiles


def train_tile_head(
    bags: Bags,
    studies: Sequence[str],
    split: Split,
    seed: int,
    choice: HeadChoice,
    finished: Path,
    progress: Progress,
) -> TrainedHead:
    """Train the paper's head, or the linear scorer. `finished` keeps the folds of a stopped run."""
    folds, tested, validated = cross_validate(
        bags, studies, split, seed, choice, finished, progress
    )
    _require_signal(bags, folds, tested)
    final = fit_with_restarts(bags, split.parts[::-1], seed, choice, progress, signal_shown=True)
    # The final model's own few slides would give too high a cut-off. It goes before the folds'.
    validation = pd.concat([validation_logits(final, bags, progress), *validated])
    return TrainedHead(
        final.head,
        fit_record(final, studies),
        folds,
        tested,
        validation[~validation.index.duplicated()],
        FamiliarTiles.of(bags.items, split.parts, progress),
    )


def train_cell_head(
    bags: BlockBags,
    studies: Sequence[str],
    split: Split,
    cells: int,
    progress: Progress,
) -> TrainedHead:
    """Train a cell model on block features. A tile has `cells` a side."""
    fit, everyone = fit_cells(bags, split.parts, cells, progress), np.arange(len(bags))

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
    familiar = FamiliarTiles.of(list(map(_TileMeans, bags.items)), split.parts, progress)
    validation = pd.Series(fit.validation_logits)
    return TrainedHead(fit.head, record(fit.choice, everyone), folds, tested, validation, familiar)


@dataclass(frozen=True)
class _TileMeans:
    """The mean features of a sample of a slide's tiles, read from its blocks when asked for."""

    blocks: ArrayLike

    def __array__(self, dtype: None = None, copy: bool | None = None) -> np.ndarray:
        shares, means = split_blocks(np.asarray(self.blocks))
        sample = familiar_sample(shares.mean(axis=1))
        weights = shares[sample].astype(np.float32)
        weights /= weights.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("tb,tbc->tc", weights, means[sample].astype(np.float32)))


def _require_signal(bags: Bags, folds: Sequence[FoldRecord], tested: pd.DataFrame) -> None:
    if not ranks_above_chance(bags.labels[tested.index], tested["logit"].to_numpy()):
        auc = statistics.mean(fold.auc for fold in folds)
        raise nothing_learned(
            f"a cross-validated AUC of {auc:.2f} on {len(tested)} test slides could be chance"
        )
