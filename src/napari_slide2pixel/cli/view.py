import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import MovedSlides, Mpp
from napari_slide2pixel.errors import Slide2PixelError


def view(
    target: Annotated[Path | None, typer.Argument(help="A slide, or a results folder.")] = None,
    model: Annotated[Path | None, typer.Option(help="The model for the Score widget.")] = None,
    annotations: Annotated[Path | None, typer.Option(help="The slide's annotations.")] = None,
    mpp: Mpp = None,
    slides: MovedSlides = None,
    blind: Annotated[
        bool, typer.Option("--blind", help="Tick Read blind before any score or dose shows.")
    ] = False,
) -> None:
    """Open napari with all the widgets."""
    if obstacle := viewer_obstacle():
        raise Slide2PixelError(obstacle)
    from napari_slide2pixel.plugin.contributions.launch import open_viewer, run_event_loop

    open_viewer(target, model=model, annotations=annotations, mpp=mpp, slides=slides, blind=blind)
    run_event_loop()


def viewer_obstacle() -> str | None:
    """Return why no window can open. Qt itself would abort the process."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return "There is no display to open napari on."
    if not any(map(find_spec, ("PyQt6", "PySide6"))):
        return 'napari needs Qt. Install it with: python -m pip install "napari[pyqt6]"'
    return None
