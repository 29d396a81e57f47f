"""Cross-validation."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import read_record, write_record
from napari_slide2pixel.progress import FOLDS_STAGE, Progress
from napari_slide2pixel.training.bags import Bags, Indices
from napari_slide2pixel.training.figures import slide_figures
from napari_slide2pixel.training.fit import Fit, HeadChoice, fit_from, slide_logits
from napari_slide2pixel.training.linear import fit_linear
from napari_slide2pixel.training.records import FitRecord, FoldRecord
from napari_slide2pixel.training.splits import Fold, Split


class _FinishedFold(BaseModel, frozen=True):
    record: FoldRecord
    test_logits: list[float]


def cross_validate(
    bags: Bags,
    studies: Sequence[str],
    split: Split,
    seed: int,
    choice: HeadChoice,
    finished: Path,
    progress: Progress,
) -> tuple[list[FoldRecord], pd.DataFrame]:
    """Return each fold's record, and each test slide's fold and logit.

    A fold that did not learn counts like any other: leaving it out would flatter the figures.
    Each fold is saved in the folder `finished`, from where a stopped run takes it up again.
    """
    records, predictions = [], []
    folds = split.folds
    for number, fold in enumerate(folds, 1):
        progress(FOLDS_STAGE, number - 1, len(folds))
        try:
            done = read_record(finished / f"{number}.json", _FinishedFold)
        except Slide2PixelError:
            done = _run_fold(bags, studies, fold, seed, choice, progress)
            write_record(finished / f"{number}.json", done)
        records.append(done.record)
        predictions.append(
            pd.DataFrame({"fold": number, "logit": done.test_logits}, index=fold.test)
        )
    progress(FOLDS_STAGE, len(folds), len(folds))
    return records, pd.concat(predictions)


def _run_fold(
    bags: Bags,
    studies: Sequence[str],
    fold: Fold,
    seed: int,
    choice: HeadChoice,
    progress: Progress,
) -> _FinishedFold:
    scorer = fit_linear(bags.subset(fold.training), bags.subset(fold.validation), seed, progress)
    fit = fit_from(scorer, bags, fold.training, fold.validation, seed, choice, progress)
    test = bags.subset(fold.test)
    logits = slide_logits(fit.head, test.stream("Testing", progress))
    return _FinishedFold(
        record=FoldRecord(
            **fit_record(fit, studies).model_dump(),
            **slide_figures(test.labels, logits).model_dump(),
            test_studies=studies_of(fold.test, studies),
        ),
        test_logits=logits.tolist(),
    )


def fit_record(fit: Fit, studies: Sequence[str]) -> FitRecord:
    return FitRecord(
        head=fit.kind,
        learned=fit.learned,
        epoch=fit.mlp.epoch if fit.mlp else None,
        training_losses=fit.mlp.training_losses if fit.mlp else [],
        validation_losses=fit.mlp.validation_losses if fit.mlp else [],
        training_studies=studies_of(fit.training, studies),
        validation_studies=studies_of(fit.validation, studies),
    )


def studies_of(slides: Indices, studies: Sequence[str]) -> list[str]:
    return sorted({studies[index] for index in slides} - {""})
