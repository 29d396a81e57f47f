"""Options that several commands take."""

import os
from pathlib import Path
from typing import Annotated

import typer


def _move_cache(folder: Path | None) -> None:
    if folder:
        from napari_slide2pixel.storage import CACHE_VARIABLE

        os.environ[CACHE_VARIABLE] = str(folder.absolute())


Mpp = Annotated[
    float | None,
    typer.Option(help="Microns per pixel, in place of the file's own. A 20x scan has about 0.5."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A dask scheduler, whose workers each take a slide."),
]
Cache = Annotated[
    Path | None,
    typer.Option(callback=_move_cache, help="The cache's folder. On a cluster, a shared one."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is there.")]
MovedSlides = Annotated[
    Path | None, typer.Option(help="Where the slides are, if they have moved since scoring.")
]
HoldOut = Annotated[
    list[str] | None, typer.Option(help="A study that takes no part. Repeat for more.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Fixes all that is random.")]
ModelSource = Annotated[
    Path, typer.Option(help="A model's folder or packed file, or a WSInfer model's hub name.")
]
ModelClass = Annotated[str | None, typer.Option(help="The class to look for, of a WSInfer model.")]
