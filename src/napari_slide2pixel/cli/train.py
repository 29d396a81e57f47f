from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from napari_slide2pixel.cli.options import Cache, Encoder, HoldOut, Mpp, Overwrite, Scheduler, Seed
from napari_slide2pixel.cli.terminal import (
    SOME_SLIDES_FAILED,
    print_table,
    progress_bars,
    say,
    tell,
    warn,
)

if TYPE_CHECKING:
    from napari_slide2pixel.training.records import TrainingMetrics

_MOST_WRONG_CALLS = 10


def train(
    manifest: Annotated[Path, typer.Argument(help="A table with columns slide, label and study.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the model.")],
    lesion: Annotated[str, typer.Option(help="What the labels mark, e.g. necrosis.")] = "lesion",
    hold_out: HoldOut = None,
    positive: Annotated[
        str | None, typer.Option(help="The label that means the lesion, if not 1, yes or true.")
    ] = None,
    head: Annotated[
        Literal["cells", "mlp", "linear", "auto"],
        typer.Option(
            help="cells outlines the lesion. The others score whole tiles: mlp is the paper's "
            "model, and auto is that unless validation clearly prefers linear."
        ),
    ] = "cells",
    sensitivity: Annotated[
        float, typer.Option(help="The least share of lesion slides that should reach 0.5.")
    ] = 0.9,
    seed: Seed = 0,
    encoder: Encoder = "timm/resnet50.tv_in1k",
    layer: Annotated[
        list[str] | None, typer.Option(help="A layer to explain; by default about ten, evenly.")
    ] = None,
    mpp: Mpp = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    cache: Cache = None,
) -> None:
    """Train a model from slide labels, and measure it by cross-validation."""
    from napari_slide2pixel.files.storage import REPORT_FILE
    from napari_slide2pixel.reports.training import report_training
    from napari_slide2pixel.runs.train import train_model

    with progress_bars() as progress:
        metrics = train_model(
            manifest,
            out,
            lesion=lesion,
            hold_out=hold_out or (),
            positive=positive,
            head=head,
            sensitivity=sensitivity,
            seed=seed,
            mpp=mpp,
            encoder=encoder,
            layers=layer or (),
            overwrite=overwrite,
            scheduler=scheduler,
            progress=progress,
            notify=tell,
            add_files=lambda folder: report_training(folder, out.absolute().name),
        )
    _print_metrics(metrics, out)
    say(f"The model ({metrics.final.head} head) is in {out}. See {out / REPORT_FILE}")
    for message in metrics.left_out:
        warn(f"LEFT OUT: {message}")
    if metrics.left_out:
        raise typer.Exit(SOME_SLIDES_FAILED)


def _print_metrics(metrics: "TrainingMetrics", model: Path) -> None:
    from napari_slide2pixel.models.sources import read_card
    from napari_slide2pixel.reports.page import figure_text
    from napari_slide2pixel.reports.training import (
        WRONG_CALL_HEADINGS,
        choice_summary,
        training_summary,
        wrong_calls,
    )

    def shown(*values: float | None) -> list[str]:
        return list(map(figure_text, values))

    print_table(
        ["fold", "AUC", "sensitivity", "specificity", "head", "test studies"],
        [
            (
                number,
                figure_text(fold.auc),
                *fold.rates(),
                fold.head if fold.learned else "did not learn",
                ", ".join(fold.test_studies),
            )
            for number, fold in enumerate(metrics.folds, 1)
        ],
    )
    chosen = choice_summary(metrics, read_card(model))
    say("\n".join(["", *training_summary(metrics), *chosen, ""]))
    if wrong := wrong_calls(model):
        print_table(WRONG_CALL_HEADINGS, wrong[:_MOST_WRONG_CALLS])
        say(f"The report lists all {len(wrong)}.\n" if len(wrong) > _MOST_WRONG_CALLS else "")
    pooled = metrics.pooled
    print_table(
        ["at a score of 0.5", "precision", "recall"],
        [
            ("lesion-free", *shown(pooled.lesion_free_precision, pooled.lesion_free_recall)),
            ("lesion", *shown(pooled.lesion_precision, pooled.lesion_recall)),
        ],
    )
    say("\n".join(["", *metrics.notes]))
