from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from napari_slide2pixel.cli.options import (
    SEED,
    Cache,
    Encoder,
    HoldOut,
    Mpp,
    Overwrite,
    Scheduler,
    TileSize,
    require_present,
)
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
    manifest: Annotated[
        Path | None, typer.Argument(help="A table with columns slide, label and study.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The folder for the model.")
    ] = None,
    lesion: Annotated[
        list[str] | None,
        typer.Option(
            help="What the labels mark, e.g. necrosis. Repeat for several, each named like its "
            "column."
        ),
    ] = None,
    corrections: Annotated[
        Path | None,
        typer.Option(
            metavar="RESULTS",
            help="Learn from a reader's verdicts, dismissals and outlines too. What is not given "
            "is then as for the old model, and the new one goes beside it.",
        ),
    ] = None,
    hold_out: HoldOut = None,
    positive: Annotated[
        str | None, typer.Option(help="The label that means the lesion, if not 1, yes or true.")
    ] = None,
    head: Annotated[
        Literal["cells", "mlp", "linear", "auto"] | None,
        typer.Option(
            help="cells, the default, outlines the lesion. The others score whole tiles: mlp is "
            "the paper's model, and auto is that unless validation clearly prefers linear."
        ),
    ] = None,
    sensitivity: Annotated[
        float | None,
        typer.Option(
            help="The least share of lesion slides that should reach 0.5. By default 0.9."
        ),
    ] = None,
    seed: Annotated[int | None, SEED] = None,
    encoder: Encoder = None,
    tile_size: TileSize = None,
    train_mpp: Annotated[
        float | None,
        typer.Option(help="Microns per pixel to train at. By default the slides' usual size."),
    ] = None,
    layer: Annotated[
        list[str] | None, typer.Option(help="A layer to explain; by default about ten, evenly.")
    ] = None,
    mpp: Mpp = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    cache: Cache = None,
) -> None:
    """Train a model from slide labels, and measure it by cross-validation."""
    if not (corrections or (manifest and out)):
        raise typer.BadParameter("Give a manifest, and with --out a folder for the model.")
    require_present(manifest, corrections)
    from napari_slide2pixel.files.storage import REPORT_FILE
    from napari_slide2pixel.reports.training import report_training
    from napari_slide2pixel.runs.improving import Forerunner
    from napari_slide2pixel.runs.train import train_model

    out = out or Forerunner(corrections or "").place_for_new()
    with progress_bars() as progress:
        metrics = train_model(
            manifest,
            out,
            lesion=lesion or (),
            corrections=corrections,
            tile_size=tile_size,
            train_mpp=train_mpp,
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
    for own in metrics.by_lesion():
        if metrics.other_lesions or metrics.not_learned:
            say(f"\n== {own.lesion} ==")
        _print_metrics(own, out)
    say(f"The model ({metrics.final.head} head) is in {out}. See {out / REPORT_FILE}")
    for message in metrics.left_out:
        warn(f"LEFT OUT: {message}")
    for name, reason in metrics.not_learned.items():
        warn(f"NOT IN THE MODEL: {name}: {reason}")
    if metrics.left_out or metrics.not_learned:
        raise typer.Exit(SOME_SLIDES_FAILED)


def _print_metrics(metrics: "TrainingMetrics", model: Path) -> None:
    from napari_slide2pixel.models.sources import read_card
    from napari_slide2pixel.reports.page import figure_text
    from napari_slide2pixel.reports.training import (
        WRONG_CALL_HEADINGS,
        lesion_summary,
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
    say("\n".join(["", *lesion_summary(metrics, read_card(model)), ""]))
    if wrong := wrong_calls(model, metrics.lesion):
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
