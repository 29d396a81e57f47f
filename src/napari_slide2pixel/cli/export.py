from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_slide2pixel.cli.options import Overwrite
from napari_slide2pixel.cli.terminal import progress_bars, say


def export(
    source: Annotated[Path, typer.Argument(help="A results folder.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder to write.")],
    kind: Annotated[
        Literal["abs", "mean", "var", "evidence"], typer.Option("--map", help="For the masks.")
    ] = "abs",
    threshold: Annotated[float, typer.Option(min=0, max=1, help="For the masks.")] = 0.9,
    cropped: Annotated[
        bool, typer.Option(help="Whether QuPath crops the slides to their scanned part.")
    ] = True,
    overwrite: Overwrite = False,
) -> None:
    """Write scores and masks for QuPath, maps as OME-Zarr, and verdicts as tables."""
    from napari_slide2pixel.exports.results import export_results

    with progress_bars() as progress:
        written = export_results(
            source,
            out,
            kind=kind,
            threshold=threshold,
            cropped=cropped,
            overwrite=overwrite,
            progress=progress,
        )
    say(f"{len(written)} files are in {out}. Masks and maps are of the tiles that were explained.")
