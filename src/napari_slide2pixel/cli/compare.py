from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import (
    Cache,
    Encoder,
    Leading,
    Mpp,
    Results,
    Scheduler,
    TileSize,
    require_present,
)
from napari_slide2pixel.cli.score import finish
from napari_slide2pixel.cli.terminal import progress_bars, tell


def compare(
    manifest: Annotated[Path, typer.Argument(help="A table with the columns slide and dose.")],
    out: Results,
    leading: Leading = 5,
    encoder: Encoder = None,
    tile_size: TileSize = None,
    mpp: Mpp = None,
    scheduler: Scheduler = None,
    cache: Cache = None,
) -> None:
    """Outline what differs from a study's own controls, with no model and no labels."""
    require_present(manifest)
    from napari_slide2pixel.runs.compare import compare_study

    with progress_bars() as progress:
        ranking = compare_study(
            manifest,
            out,
            mpp=mpp,
            encoder=encoder,
            tile_size=tile_size,
            scheduler=scheduler,
            progress=progress,
            notify=tell,
        )
    finish(out, ranking, leading)
