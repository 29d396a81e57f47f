"""metrics.json: what training measured. Imports no torch."""

from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import BaseModel

from napari_slide2pixel.files.storage import unguarded
from napari_slide2pixel.files.text import words

METRICS_FILE, PREDICTIONS_FILE = "metrics.json", "predictions.csv"


class SlideFigures(BaseModel, frozen=True):
    """How well slides were classified. Precision and recall are at the cut-off of 0.5.

    Attributes:
        auc: The ROC AUC of the slides' scores.
        lesion_free_precision: The negative predictive value, or None where undefined.
        lesion_free_recall: The specificity, or None.
        lesion_precision: The positive predictive value, or None.
        lesion_recall: The sensitivity, or None.
        found: How many slides with the lesion reached the cut-off, and how many there were.
        cleared: How many lesion-free slides stayed below it, and how many there were.
    """

    auc: float
    lesion_free_precision: float | None
    lesion_free_recall: float | None
    lesion_precision: float | None
    lesion_recall: float | None
    found: tuple[int, int] | None = None
    cleared: tuple[int, int] | None = None

    def rates(self) -> tuple[str, str]:
        """Return the sensitivity and the specificity as text, each with its counts."""
        return (
            _rate_text(self.lesion_recall, self.found),
            _rate_text(self.lesion_free_recall, self.cleared),
        )


def _rate_text(share: float | None, counts: tuple[int, int] | None) -> str:
    text = "undefined" if share is None else f"{share:.0%}"
    return f"{text} ({counts[0]} of {counts[1]})" if counts else text


class CellChoice(BaseModel, frozen=True):
    """What validation chose for a cell model.

    Attributes:
        start: The first guess at the lesion that the scorer grew from.
        shrinkage: How far the covariance of healthy tissue was shrunk. 0 stands for a scorer that
            was sharpened by logistic regression.
        window: The window's side, in cells.
        cut_off: The window mean that gets a score of 0.5, in standard deviations of healthy blocks.
        slope: Logits for each such standard deviation.
    """

    start: str
    shrinkage: float
    window: int
    cut_off: float
    slope: float


class FitRecord(BaseModel, frozen=True):
    """How the training of one head went.

    Attributes:
        head: The kind of head that was kept.
        learned: Whether it beat giving every validation slide the same score, in loss or clearly in
            ROC AUC.
        epoch: The epoch that was kept, or None for the linear scorer.
        training_losses: Each epoch's cross-entropy on the training slides.
        validation_losses: Each epoch's cross-entropy on the validation slides.
        training_studies: The studies that it was trained on.
        validation_studies: The studies that chose its epoch.
        choice: What validation chose, for a cell model.
    """

    head: Literal["cells", "mlp", "linear"]
    learned: bool
    epoch: int | None
    training_losses: list[float]
    validation_losses: list[float]
    training_studies: list[str]
    validation_studies: list[str]
    choice: CellChoice | None = None


class FoldRecord(FitRecord, SlideFigures, frozen=True):
    """One fold of cross-validation: a `FitRecord`, with the `SlideFigures` of its test slides.

    Attributes:
        test_studies: The studies that it was tested on.
    """

    test_studies: list[str]


class Improvement(BaseModel, frozen=True):
    """What a reader's corrections gave, and how the old and the new model compare.

    Attributes:
        verdicts: The slides that a verdict, or an outline, labelled.
        lesion_marks: The slides with confirmed or drawn outlines.
        healthy_marks: The slides with dismissed or redrawn foci.
        before: The old model on the test slides of both that no correction touched, if any.
        after: The new model on the same slides.
    """

    verdicts: int
    lesion_marks: int
    healthy_marks: int
    before: SlideFigures | None = None
    after: SlideFigures | None = None


class Recipe(BaseModel, frozen=True):
    """What a model was trained from, so that corrections can be added to it.

    Attributes:
        manifest: The manifest's absolute path.
        hold_out: The studies that took no part.
        mpp: The pixel size that was given in the place of the files' own.
        corrections: The results folders whose corrections were used.
    """

    manifest: str
    hold_out: tuple[str, ...] = ()
    mpp: float | None = None
    corrections: tuple[str, ...] = ()


class TrainingMetrics(BaseModel, frozen=True):
    """What cross-validation measured. `train_model` returns it and saves it as `metrics.json`.

    Attributes:
        format_version: The version of the file's format.
        lesion: The lesion that these figures are of: the model's first.
        auc_mean: The mean of the folds' ROC AUC on their test slides.
        auc_std: The standard deviation of the same.
        pooled: The figures over all folds' test slides together.
        auc_within_studies: The ROC AUC inside each study that has both classes. A model that had
            learned only to tell studies apart would get 0.5 here.
        sensitivity: The least sensitivity that the cut-off was placed for.
        split_by: What was kept together when the slides were split into folds.
        notes: What the user should know of the data and the split.
        left_out: A message for each labelled slide that could not be used.
        folds: Each fold's training and figures.
        final: The training of the model that was saved.
        improvement: What came of a reader's corrections, if any were used.
        other_lesions: The same record for each of the model's other lesions.
        not_learned: For each lesion that was left out of the model, the reason.
        recipe: What it was trained from.
    """

    format_version: Literal[1, 2] = 2
    lesion: str = ""
    auc_mean: float
    auc_std: float
    pooled: SlideFigures
    auc_within_studies: dict[str, float] = {}
    sensitivity: float | None = None
    split_by: str
    notes: list[str]
    left_out: list[str]
    folds: list[FoldRecord]
    final: FitRecord
    improvement: Improvement | None = None
    other_lesions: "list[TrainingMetrics]" = []
    not_learned: dict[str, str] = {}
    recipe: Recipe | None = None

    def by_lesion(self) -> "list[TrainingMetrics]":
        """Return the record of each lesion, this one first."""
        return [self, *self.other_lesions]


def read_predictions(model: Path, lesion: str) -> pd.DataFrame:
    """Return the test slides of one of a model's lesions."""
    texts = dict.fromkeys(("slide", "study", "lesion"), str)
    table = pd.read_csv(model / PREDICTIONS_FILE, dtype=texts, keep_default_na=False)
    table["slide"] = table["slide"].map(unguarded)
    return table[table["lesion"].map(words) == words(lesion)] if "lesion" in table else table
