"""What training measured, in words, curves and report.html. Imports no torch."""

import statistics
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_slide2pixel.files.storage import REPORT_FILE, read_record
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.models.sources import read_card
from napari_slide2pixel.reports.colours import BLUE, ORANGE
from napari_slide2pixel.reports.page import embedded, figure_text, write_page
from napari_slide2pixel.results.calls import CUT_OFF_LOGIT, are_suspected
from napari_slide2pixel.segmenting.card import SegmenterCard
from napari_slide2pixel.training.records import METRICS_FILE, TrainingMetrics, read_predictions

WRONG_CALL_HEADINGS = ("Called wrongly", "Study", "Fault", "Score")
_FAULTS = ("false alarm", "lesion missed")
_FIRST_GUESSES = {
    "mean": "the lesion fills much of a slide",
    "rarest": "the lesion is a slide's most unusual spot",
    "maxima": "the lesion is small, and need not be a slide's most unusual spot",
}


def report_training(model: Path, name: str | None = None) -> Path:
    """Write the report into a model's folder. Its title is `name`, or else the folder's."""
    metrics = read_record(model / METRICS_FILE, TrainingMetrics)
    card = read_card(model)
    lesions = []
    for own in metrics.by_lesion():
        figure = Figure(figsize=(9, 3.6), layout="constrained")
        losses, roc = figure.subplots(1, 2)
        draw_training(losses, roc, model, own)
        summary = lesion_summary(own, card)
        lesions.append((own, summary, wrong_calls(model, own.lesion), embedded(figure)))
    return write_page(
        model / REPORT_FILE,
        "training.html",
        name=name or model.absolute().name,
        card=card,
        warnings=training_warnings(metrics),
        lesions=lesions,
    )


def training_warnings(metrics: TrainingMetrics) -> list[str]:
    """Return what the user must know of a training: first any lesion that the model lacks."""
    missing = [f"{name} is NOT in the model. {why}" for name, why in metrics.not_learned.items()]
    notes = (note for own in metrics.by_lesion() for note in own.notes)
    return [*missing, *dict.fromkeys(notes), *metrics.left_out]


def lesion_summary(metrics: TrainingMetrics, card: ModelCard) -> list[str]:
    """Return one lesion's figures in words."""
    card = card.for_lesion(metrics.lesion or card.lesion)
    return improvement_summary(metrics) + training_summary(metrics) + choice_summary(metrics, card)


def improvement_summary(metrics: TrainingMetrics) -> list[str]:
    """Say what corrections were used, and how the old and the new model do on the same slides."""
    if not (done := metrics.improvement):
        return []
    sentences = [
        f"Corrections labelled {done.verdicts} slides. They marked {metrics.lesion} on "
        f"{done.lesion_marks}, and tissue without it on {done.healthy_marks}."
    ]
    if metrics.final.head != "cells":
        sentences.append("A model that scores whole tiles learns from the labels alone.")
    if not (done.before and done.after and done.after.found and done.after.cleared):
        return [*sentences, "The two models share no test slides to be compared on."]
    count = done.after.found[1] + done.after.cleared[1]
    sentences.append(f"On the same {count} test slides, which no correction touched:")
    for name, own in (("Old", done.before), ("New", done.after)):
        sensitivity, specificity = own.rates()
        rates = f"sensitivity {sensitivity}, specificity {specificity}"
        sentences.append(f"{name} model: AUC {own.auc:.2f}, {rates}.")
    return sentences


def training_summary(metrics: TrainingMetrics) -> list[str]:
    sentences = [
        f"ROC AUC {metrics.auc_mean:.2f} ± {metrics.auc_std:.2f}, split by {metrics.split_by}."
    ]
    sensitivity, specificity = metrics.pooled.rates()
    sentences.append(
        f"At a score of 0.5, sensitivity is {sensitivity} and specificity {specificity} on the "
        "test slides."
    )
    if within := metrics.auc_within_studies.values():
        sentences.append(
            f"AUC within studies {statistics.mean(within):.2f}; the lowest of {len(within)} is "
            f"{min(within):.2f}."
        )
    if metrics.sensitivity:
        sentences.append(
            f"0.5 was placed for a sensitivity of at least {metrics.sensitivity:.0%}, on slides "
            "that the scorer had not seen."
        )
    return sentences


def wrong_calls(model: Path, lesion: str) -> list[tuple[str, str, str, str]]:
    """Return a row for each wrongly called test slide: missed ones first, the worst ahead."""
    tested = read_predictions(model, lesion)
    wrong = tested[are_suspected(tested["logit"]) != tested["label"]]
    wrong = wrong.sort_values(["label", "logit"], key=np.abs, ascending=False)
    return [
        (row["slide"], row["study"], _FAULTS[row["label"]], figure_text(row["score"]))
        for row in wrong.to_dict("records")
    ]


def choice_summary(metrics: TrainingMetrics, card: ModelCard) -> list[str]:
    """Say what validation chose for a cell model. There is nothing to say of a tile model."""
    if not ((choice := metrics.final.choice) and (microns := card.window_microns)):
        return []
    sharpened = "" if choice.shrinkage else ", sharpened by regression"
    guess = _FIRST_GUESSES.get(choice.start, choice.start)
    return [
        f"Validation chose to judge the tissue in squares of {microns:.0f} µm, and the scorer "
        f"that began from the guess that {guess}{sharpened}.",
        f"A score of 0.5 lies {choice.cut_off:.1f} standard deviations above healthy tissue.",
    ]


def segmenter_summary(card: SegmenterCard) -> list[str]:
    test = card.test
    sentences = [
        f"Tested on {test.tiles} annotated tiles of {', '.join(test.studies) or 'other slides'}."
    ]
    sentences += [
        f"{name}: overlap (Dice) {figure_text(own.dice)}, precision {figure_text(own.precision)}, "
        f"recall {figure_text(own.recall)}."
        for name, own in list(test.all_pixels.items())[1:]
    ]
    return sentences + healthy_summary(card)


def healthy_summary(card: SegmenterCard) -> list[str]:
    """Say how a segmenter does on healthy tissue."""
    sentences = []
    if tiles := card.test.healthy_tiles:
        sentences.append(
            f"It marks something in {card.test.healthy_tiles_marked} of {tiles} healthy tiles."
        )
    if all(slide.label for slide in card.slides):
        sentences.append(
            "It saw no healthy slide, so expect false specks. List some with a label of 0."
        )
    return sentences


def draw_training(first: Axes, roc: Axes, model: Path, metrics: TrainingMetrics) -> None:
    """Draw the losses, or for a cell model the test slides' scores, and the ROC curve."""
    from sklearn.metrics import roc_curve

    tested = read_predictions(model, metrics.lesion)
    if metrics.final.choice:
        _draw_test_slides(first, tested)
    else:
        _draw_losses(first, metrics)
    roc.plot(*roc_curve(tested["label"], tested["logit"])[:2], color=BLUE)
    roc.plot((0, 1), (0, 1), ":", color="0.4")
    roc.text(1, 0, f"{len(tested)} test slides, AUC {metrics.pooled.auc:.2f}", ha="right", size=9)
    roc.set(xlabel="1 - specificity", ylabel="sensitivity")


def _draw_test_slides(axes: Axes, tested: pd.DataFrame) -> None:
    for label, colour in enumerate((BLUE, ORANGE)):
        logits = tested.loc[tested["label"] == label, "logit"]
        sideways = np.random.default_rng(0).uniform(-0.3, 0.3, len(logits))
        axes.plot(label + sideways, logits, "o", color=colour, markersize=3, alpha=0.7)
    axes.axhline(CUT_OFF_LOGIT, color="0.4", linestyle=":")
    axes.set_xticks((0, 1), ("lesion-free", "lesion"))
    axes.set(xlim=(-0.5, 1.5), xlabel="test slides", ylabel="logit (line: score 0.5)")


def _draw_losses(losses: Axes, metrics: TrainingMetrics) -> None:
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
