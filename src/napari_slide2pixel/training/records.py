"""metrics.json: what training measured. Imports no torch."""

from typing import Literal

from pydantic import BaseModel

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
        shrinkage: How far the covariance of healthy tissue was shrunk.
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


class TrainingMetrics(BaseModel, frozen=True):
    """What cross-validation measured. `train_model` returns it and saves it as `metrics.json`.

    Attributes:
        format_version: The version of the file's format.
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
    """

    format_version: Literal[1, 2] = 2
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
