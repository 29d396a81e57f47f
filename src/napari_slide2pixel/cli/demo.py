import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.terminal import print_ranking, progress_bars, say
from napari_slide2pixel.cli.view import view, viewer_obstacle


def demo(
    folder: Annotated[
        Path | None, typer.Argument(help="Where to keep the demo; by default in the cache.")
    ] = None,
    no_viewer: Annotated[bool, typer.Option("--no-viewer", help="Only write the report.")] = False,
) -> None:
    """Draw a synthetic liver study, train on it, and open unseen slides, ranked."""
    from napari_slide2pixel.demo.run import prepare_demo
    from napari_slide2pixel.demo.study import Demo
    from napari_slide2pixel.files.storage import REPORT_FILE

    place = Demo.at(folder)
    with progress_bars() as progress:
        model, ranking = prepare_demo(place, progress)
    say(f"The synthetic study and its model are kept in {place.folder}")
    say("\nUnseen synthetic slides, ranked:")
    print_ranking(ranking)
    say(f"\n{model.card.caption()}")

    obstacle = viewer_obstacle()
    if no_viewer or obstacle:
        say(f"The top slides and their foci are pictured in {place.results / REPORT_FILE}")
        command = subprocess.list2cmdline([sys.argv[0], "view", str(place.results)])
        say(f"{obstacle or ''}\nTo open the viewer on a desktop, run: {command}".strip())
        return
    view(place.results)
