import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.terminal import print_ranking, progress_bars, say
from napari_slide2pixel.cli.view import viewer_obstacle


def demo(
    folder: Annotated[
        Path | None, typer.Argument(help="Where to keep the demo; by default in the cache.")
    ] = None,
    no_viewer: Annotated[
        bool, typer.Option("--no-viewer", help="Save a picture in place of opening napari.")
    ] = False,
) -> None:
    """Draw a synthetic liver study, train on it, and explain an unseen slide."""
    from napari_slide2pixel.demo.run import prepare_demo, save_demo_picture
    from napari_slide2pixel.demo.study import Demo

    place = Demo.at(folder)
    with progress_bars() as progress:
        model, ranking = prepare_demo(place, progress)
    say(f"The synthetic study and its model are kept in {place.folder}")
    say("\nUnseen synthetic slides, ranked:")
    print_ranking(ranking)
    say(f"\n{model.card.caption()}")

    obstacle = viewer_obstacle()
    if no_viewer or obstacle:
        save_demo_picture(place, model)
        say(f"The top slide and its top tile are pictured in {place.picture}")
        command = subprocess.list2cmdline([sys.argv[0], "view", str(place.results)])
        say(f"{obstacle or ''} To open the viewer on a desktop, run: {command}".strip())
        return
    from napari_slide2pixel.plugin.launch import run_viewer

    run_viewer(place.results)
