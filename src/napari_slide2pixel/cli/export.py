from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_slide2pixel.cli.options import Overwrite
from napari_slide2pixel.cli.terminal import end_with_faults, progress_bars, say


def export(
    source: Annotated[Path, typer.Argument(help="A results folder, or a model.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder to write, or a .s2p file.")],
    kind: Annotated[
        Literal["abs", "mean", "var", "evidence"], typer.Option("--map", help="For the masks.")
    ] = "abs",
    threshold: Annotated[float, typer.Option(min=0, max=1, help="For the masks.")] = 0.9,
    cropped: Annotated[
        bool,
        typer.Option(help="Whether QuPath crops slides with no setting of their own."),
    ] = True,
    class_name: Annotated[
        str | None,
        typer.Option(
            "--class", "--lesion", help="Only this one of a model's lesions or WSInfer classes."
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write foci and scores for QuPath and spreadsheets, or a model for WSInfer or a colleague."""
    from napari_slide2pixel.exports.results import export_results
    from napari_slide2pixel.results.folder import RUN_FILE

    if not (source / RUN_FILE).exists():
        _export_model(source, class_name, out, overwrite)
        return
    faults: dict[str, str] = {}
    with progress_bars() as progress:
        written = export_results(
            source,
            out,
            lesion=class_name,
            kind=kind,
            threshold=threshold,
            cropped=cropped,
            overwrite=overwrite,
            progress=progress,
            on_fault=faults.__setitem__,
        )
    say(f"{len(written)} files are in {out}. Masks and maps are of the tiles that were explained.")
    end_with_faults("NOT EXPORTED", faults)


def _export_model(source: Path, class_name: str | None, out: Path, overwrite: bool) -> None:
    from napari_slide2pixel.exports.models import export_wsinfer, licence_note, pack_model
    from napari_slide2pixel.models.model import load_model
    from napari_slide2pixel.models.sources import PACK_SUFFIX

    model = load_model(source, class_name=class_name)
    if out.suffix.lower() == PACK_SUFFIX:
        pack_model(model, out, overwrite=overwrite)
        say(f"{out} holds the model and its encoder, and needs no network.")
    else:
        export_wsinfer(model, out, overwrite=overwrite)
        say(f"{out} holds the model for {model.card.lesion} in WSInfer's format.")
    say(licence_note(model.card))
