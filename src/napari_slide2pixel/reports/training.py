"""What training measured, in words, curves and report.html. Imports no torch."""

import math
import statistics
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_slide2pixel.files.storage import REPORT_FILE, read_record
from napari_slide2pixel.models.sources import read_card
from napari_slide2pixel.reports.colours import BLUE, ORANGE
from napari_slide2pixel.reports.page import embedded, write_page
from napari_slide2pixel.training.records import METRICS_FILE, PREDICTIONS_FILE, TrainingMetrics


def report_training(model: Path, name: str | None = None) -> Path:
    """Write the report into a model's folder. Its title is `name`, or else the folder's."""
    metrics = read_record(model / METRICS_FILE, TrainingMetrics)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    losses, roc = figure.subplots(1, 2)
    draw_training(losses, roc, model, metrics)
    return write_page(
        model / REPORT_FILE,
        "training.html",
        name=name or model.absolute().name,
        card=read_card(model),
        metrics=metrics,
        summary=training_summary(metrics),
        curves=embedded(figure),
    )


def training_summary(metrics: TrainingMetrics) -> list[str]:
    sentences = [
        f"ROC AUC {metrics.auc_mean:.2f} ± {metrics.auc_std:.2f}, split by {metrics.split_by}."
    ]
    if within := metrics.auc_within_studies.values():
        sentences.append(
            f"AUC within studies {statistics.mean(within):.2f}; the lowest of {len(within)} is "
            f"{min(within):.2f}."
        )
    if point := metrics.operating_point:
        cut_off = math.floor(point.threshold * 1000) / 1000  # rounding up would lose a slide
        sentences.append(
            f"For 95% sensitivity, flag slides from a score of {cut_off:.3f}. On validation that "
            f"finds {point.sensitivity:.0%} of {point.lesion_slides} slides with the lesion, and "
            f"clears {point.specificity:.0%} of the others."
            + " With so few slides it is a rough guide."
            * (point.lesion_slides < 20)
        )
    return sentences


def draw_training(losses: Axes, roc: Axes, model: Path, metrics: TrainingMetrics) -> None:
    from sklearn.metrics import roc_curve

    for fit in (*metrics.folds, metrics.final):
        is_final = fit is metrics.final
        curves = (
            ("training", fit.training_losses, BLUE),
            ("validation", fit.validation_losses, ORANGE),
        )
        for name, values, colour in curves:
            label = name if is_final else None
            losses.plot(
                range(1, len(values) + 1),
                values,
                color=colour,
                alpha=1 if is_final else 0.2,
                label=label,
            )
    if metrics.final.epoch is None:
        losses.text(0.5, 0.5, "A linear head was kept.", ha="center", transform=losses.transAxes)
    else:
        losses.axvline(metrics.final.epoch, color="0.4", linestyle=":", label="kept")
    losses.set(xlabel="epoch", ylabel="loss (pale: the folds)", ylim=(0, None))
    losses.legend(fontsize=8, frameon=False)

    tested = pd.read_csv(model / PREDICTIONS_FILE, usecols=["label", "logit"])
    roc.plot(*roc_curve(tested["label"], tested["logit"])[:2], color=BLUE)
    roc.plot((0, 1), (0, 1), ":", color="0.4")
    roc.text(1, 0, f"{len(tested)} test slides, AUC {metrics.pooled.auc:.2f}", ha="right", size=9)
    roc.set(xlabel="1 - specificity", ylabel="sensitivity")
