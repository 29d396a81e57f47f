"""metrics.json: what training measured. Imports no torch."""

from typing import Literal

from pydantic import BaseModel

METRICS_FILE, PREDICTIONS_FILE = "metrics.json", "predictions.csv"


class SlideFigures(BaseModel, frozen=True):
    """Precision and recall are at a score of 0.5, and None where undefined."""

    auc: float
    lesion_free_precision: float | None
    lesion_free_recall: float | None
    lesion_precision: float | None
    lesion_recall: float | None


class OperatingPoint(BaseModel, frozen=True):
    """The highest cut-off with a sensitivity of 95% on all validation slides, the folds' too."""

    threshold: float
    """The cut-off, under the name that metrics.json gives it."""
    lesion_slides: int
    sensitivity: float
    specificity: float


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
    auc_within_studies: dict[str, float] = {}
    """A model that had learned only to tell studies apart would get 0.5 here."""
    operating_point: OperatingPoint | None = None
    split_by: str
    notes: list[str]
    left_out: list[str]
    """A message for each labelled slide that could not be used."""
    folds: list[FoldRecord]
    final: FitRecord
