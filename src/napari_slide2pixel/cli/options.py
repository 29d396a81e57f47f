"""Options that several commands take."""

import os
from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.encoders.hub_names import is_hub_name
from napari_slide2pixel.errors import Slide2PixelError


def _move_cache(context: typer.Context, folder: Path | None) -> None:
    if folder:
        from napari_slide2pixel.files.storage import cache_at

        context.with_resource(cache_at(folder))


def require_present(*paths: Path | None) -> None:
    """Report a missing file at once. Importing the library first would take seconds."""
    if missing := [path for path in paths if path and not os.path.exists(path)]:  # noqa: PTH110
        raise Slide2PixelError(f"{missing[0]} does not exist. Check the name and the folder.")


def require_model(source: Path) -> None:
    """Report a missing model at once, unless it may be on the Hugging Face hub."""
    if not (is_hub_name(source) or source.exists()):
        raise Slide2PixelError(
            f"{source.absolute()} is not a model: it does not exist. Choose a trained model's "
            "folder, a packed model, or a WSInfer model."
        )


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
SEED = typer.Option(min=0, max=2**31, help="Fixes all that is random.")
Seed = Annotated[int, SEED]
ModelSource = Annotated[
    Path, typer.Option(help="A model's folder or packed file, or a WSInfer model's hub name.")
]
Encoder = Annotated[
    str | None,
    typer.Option(
        help="A timm CNN or vision transformer, by its hub name or folder, or by a short name such "
        "as UNI. By default ResNet50."
    ),
]
TileSize = Annotated[
    int | None,
    typer.Option(min=32, max=4096, help="In pixels. By default 512, or a transformer's own."),
]
Results = Annotated[Path, typer.Option("--out", "-o", help="The folder for the results.")]
Leading = Annotated[int, typer.Option(min=0, help="How many slides the report pictures.")]
ModelClass = Annotated[
    str | None,
    typer.Option(
        "--model-class",
        "--lesion",
        help="Which of a model's lesions, or a WSInfer model's classes.",
    ),
]
OneLesion = Annotated[
    str | None, typer.Option("--lesion", help="Only this one of the model's lesions.")
]

REMEDIES = {
    "cache": "--cache FOLDER moves the cache.",
    "class_name": "Use --class NAME, or in evaluate --model-class NAME.",
    "classes": "Use --class NAME.",
    "head": "The option for that is --head mlp.",
    "include_trained": "Train with --hold-out, or pass --include-trained for figures that flatter.",
    "lesion_class": "Use --class NAME.",
    "mpp": "--mpp gives the pixel size of all slides that the manifest has none for.",
    "overwrite": "--overwrite replaces what is there.",
    "positive": "The option for that is --positive LABEL.",
    "tile_size": "The option for that is --tile-size.",
    "slides": "If the slides have moved, say where they are now with --slides FOLDER.",
}
"""How each setting that an error can name is given on the command line."""
