from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import Overwrite
from napari_slide2pixel.cli.terminal import say
from napari_slide2pixel.errors import Slide2PixelError


def tggates(
    images: Annotated[Path, typer.Argument(help="open_tggates_pathological_image.csv")],
    findings: Annotated[Path, typer.Argument(help="open_tggates_pathology.csv")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The manifest to write, a CSV file.")],
    finding: Annotated[
        list[str], typer.Option(help="A finding's whole name, such as Necrosis. Repeat for more.")
    ],
    organ: Annotated[str, typer.Option(help="Liver or Kidney.")] = "Liver",
    slides: Annotated[
        Path | None, typer.Option(help="The folder of slides; by default beside the manifest.")
    ] = None,
    related: Annotated[
        list[str] | None, typer.Option(help="One more finding that leaves an animal unlabelled.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Build a manifest from Open TG-GATEs' tables."""
    from napari_slide2pixel.files.storage import write_table
    from napari_slide2pixel.manifests.tggates import build_manifest

    if out.exists() and not overwrite:
        raise Slide2PixelError(f"{out} exists. Choose a new name, or pass --overwrite.")
    built = build_manifest(
        images, findings, organ, finding, beside=out.parent, slides=slides, related=related or ()
    )
    write_table(out, built.table)
    for column in built.label_columns:
        ill, healthy, unknown = ((built.table[column] == text).sum() for text in ("1", "0", ""))
        name = finding[0] if column == "label" else column
        say(f"{out} lists {ill} slides with {name}, {healthy} without, {unknown} unlabelled.")
    say(f"Unlabelled: {'; '.join([*built.related, 'animals that died or have an empty finding'])}.")
    if count := built.without_findings:
        say(f"{count} experiments have no {organ} finding at all. Check that {findings} is whole.")
    if built.absent:
        say(f"{built.absent} slides were not found, and are left out.")
