"""The `slide2pixel` command. Each command imports the library late, so that --help is quick."""

import logging
import os
import sys
import warnings

import typer

from napari_slide2pixel.cli import (
    cache,
    compare,
    demo,
    evaluate,
    explain,
    export,
    info,
    score,
    segment,
    tggates,
    tiles,
    train,
    train_segmenter,
    view,
)
from napari_slide2pixel.cli.options import REMEDIES
from napari_slide2pixel.cli.terminal import warn
from napari_slide2pixel.errors import Slide2PixelError

app = typer.Typer(
    help="Learn from slide labels, score slides, and see why they were flagged. For research use.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    view.view,
    info.info,
    tiles.tiles,
    train.train,
    score.score,
    compare.compare,
    explain.explain,
    evaluate.evaluate,
    train_segmenter.train_segmenter,
    segment.segment,
    export.export,
    tggates.tggates,
    cache.cache,
):
    app.command()(command)


def main() -> None:
    # These would repeat, less clearly, what our own message says.
    logging.getLogger("tifffile").addFilter(lambda record: False)
    warnings.filterwarnings("ignore", module="openpyxl")  # about a workbook's styles
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except Slide2PixelError as error:
        warn(f"Error: {error} {REMEDIES.get(error.setting, '')}".strip())
        sys.exit(1)
