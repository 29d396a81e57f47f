"""Cross-validation, and its record in metrics.json."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
from pydantic import BaseModel

from napari_slide2pixel.progress import Progress
from napari_slide2pixel.training.bags import Bags, Indices
from napari_slide2pixel.training.evidence import SlideFigures, slide_figures
from napari_slide2pixel.training.fit import Fit, HeadChoice, fit_from, slide_logits
from napari_slide2pixel.training.linear import fit_linear
from napari_slide2pixel.training.splits import Split


class FitRecord(BaseModel, frozen=True):
    head: Literal["mlp", "linear"]
    learned: bool
    epoch: int | None
    training_losses: list[float]
    validation_losses: list[float]
    training_studies: list[str]
    validation_studies: list[str]


class FoldRecord(FitRecord, SlideFigures, frozen=True):
    test_studies: list[str]


class TrainingMetrics(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    auc_mean: float
    auc_std: float
    pooled: SlideFigures
    """Over all folds' test slides together."""
    split_by: str
    notes: list[str]
    left_out: list[str]
    """A message for each labelled slide that could not be used."""
    folds: list[FoldRecord]
    final: FitRecord


def cross_validate(
    bags: Bags,
    studies: Sequence[str],
    split: Split,
    seed: int,
    choice: HeadChoice,
    progress: Progress,
) -> tuple[list[FoldRecord], pd.DataFrame]:
    """Return each fold's record, and the fold and logit of each test slide under its index.

    A fold that did not learn counts like any other: leaving it out would flatter the figures.
    """
    records, predictions = [], []
    folds = split.folds
    for number, fold in enumerate(folds, 1):
        progress("Folds", number - 1, len(folds))
        scorer = fit_linear(
            bags.subset(fold.training), bags.subset(fold.validation), seed, progress
        )
        fit = fit_from(scorer, bags, fold.training, fold.validation, seed, choice, progress)
        test = bags.subset(fold.test)
        logits = slide_logits(fit.head, test.stream("Testing", progress))
        records.append(
            FoldRecord(
                **fit_record(fit, studies).model_dump(),
                **slide_figures(test.labels, logits).model_dump(),
                test_studies=_studies_of(fold.test, studies),
            )
        )
        predictions.append(pd.DataFrame({"fold": number, "logit": logits}, index=fold.test))
    progress("Folds", len(folds), len(folds))
    return records, pd.concat(predictions)


def fit_record(fit: Fit, studies: Sequence[str]) -> FitRecord:
    return FitRecord(
        head=fit.kind,
        learned=fit.learned,
        epoch=fit.mlp.epoch if fit.mlp else None,
        training_losses=fit.mlp.training_losses if fit.mlp else [],
        validation_losses=fit.mlp.validation_losses if fit.mlp else [],
        training_studies=_studies_of(fit.training, studies),
        validation_studies=_studies_of(fit.validation, studies),
    )


def _studies_of(slides: Indices, studies: Sequence[str]) -> list[str]:
    return sorted({studies[index] for index in slides} - {""})
