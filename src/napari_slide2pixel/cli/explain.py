from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import REMEDIES, MovedSlides, OneLesion
from napari_slide2pixel.cli.terminal import end_with_faults, progress_bars, say


def explain(
    results: Annotated[Path, typer.Argument(help="A folder that `score` wrote.")],
    top: Annotated[int, typer.Option(min=1, help="The most tiles of each slide.")] = 5,
    lesion: OneLesion = None,
    model: Annotated[Path | None, typer.Option(help="Where the model is, if it has moved.")] = None,
    slides: MovedSlides = None,
) -> None:
    """Save explanations of each slide's foci or top tiles, so that they open at once."""
    from napari_slide2pixel.runs.saved import explain_study

    with progress_bars() as progress:
        faults = explain_study(
            results, top=top, lesion=lesion, model=model, slides=slides, progress=progress
        )
    say(f"The explanations are in {results}. `view` shows them, and `export` writes them out.")
    if faults:
        say(REMEDIES["slides"])
    end_with_faults("NOT EXPLAINED", faults)
