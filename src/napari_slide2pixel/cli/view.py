import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import Mpp
from napari_slide2pixel.errors import Slide2PixelError


def view(
    target: Annotated[
        Path | None, typer.Argument(help="A slide, or a results folder to see its top slide.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="The model for the Score widget.")] = None,
    annotations: Annotated[Path | None, typer.Option(help="The slide's annotations.")] = None,
    mpp: Mpp = None,
) -> None:
    """Open napari with the Score, Explain and Metrics widgets."""
    if obstacle := viewer_obstacle():
        raise Slide2PixelError(obstacle)
    from napari_slide2pixel.plugin.launch import run_viewer

    run_viewer(target, model=model, annotations=annotations, mpp=mpp)


def viewer_obstacle() -> str | None:
    """Return why no window can open. Qt itself would abort the process."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return "There is no display to open napari on."
    if not any(map(find_spec, ("PyQt6", "PySide6"))):
        return 'napari needs Qt. Install it with: python -m pip install "napari[pyqt6]"'
    return None
