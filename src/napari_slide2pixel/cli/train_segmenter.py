from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import Mpp, Overwrite, Seed
from napari_slide2pixel.cli.terminal import (
    SOME_SLIDES_FAILED,
    print_table,
    progress_bars,
    say,
    warn,
)


def train_segmenter(
    manifest: Annotated[Path, typer.Argument(help="A table: slide, annotations, label, study.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the segmenter.")],
    hold_out: Annotated[
        list[str] | None, typer.Option(help="A study that only tests. Repeat for more.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="A class to learn; by default all.")
    ] = None,
    encoder: Annotated[
        str, typer.Option(help="A ResNet18, 34 or 50: its hub name, or a safetensors file.")
    ] = "timm/resnet18.a1_in1k",
    epochs: Annotated[int, typer.Option(min=1)] = 50,
    crop: Annotated[
        int, typer.Option(help="The side of the pieces trained on; 512 is whole.")
    ] = 256,
    seed: Seed = 0,
    mpp: Mpp = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a U-Net on annotations, to stand in for them where there are none."""
    from napari_slide2pixel.reports.page import figure_text
    from napari_slide2pixel.reports.training import healthy_summary
    from napari_slide2pixel.runs.train_segmenter import train_segmenter

    with progress_bars(resumes=False) as progress:
        card = train_segmenter(
            manifest,
            out,
            hold_out=hold_out or (),
            classes=classes or (),
            encoder=encoder,
            epochs=epochs,
            crop=crop,
            seed=seed,
            mpp=mpp,
            overwrite=overwrite,
            progress=progress,
        )
    scopes = {"all": card.test.all_pixels, "annotated": card.test.annotated_pixels}
    studies = ", ".join(card.test.studies) or "other slides"
    say(f"Tested on {card.test.tiles} annotated tiles of {studies}:")
    print_table(
        ["pixels", "class", "Dice", "precision", "recall", "AUC"],
        [
            (scope, name, *map(figure_text, figures.model_dump().values()))
            for scope, own in scopes.items()
            for name, figures in own.items()
        ],
    )
    place = f"The segmenter (epoch {card.epoch} of {epochs}) is in {out}"
    say("\n".join([*healthy_summary(card), *card.notes, place]))
    for message in card.left_out:
        warn(f"LEFT OUT: {message}")
    if card.left_out:
        raise typer.Exit(SOME_SLIDES_FAILED)
