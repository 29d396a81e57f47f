from pathlib import Path
from typing import Annotated

import typer

from napari_slide2pixel.cli.options import Mpp
from napari_slide2pixel.cli.terminal import say


def info(slide: Annotated[Path, typer.Argument(help="A slide file.")], mpp: Mpp = None) -> None:
    """Print a slide's format, size, pixel size and levels."""
    from napari_slide2pixel.slides.slide import open_slide
    from napari_slide2pixel.slides.suffixes import printable

    opened = open_slide(slide, mpp=mpp)
    pixel_size = f"{opened.mpp:.4g} µm" if opened.mpp else "unknown (scoring needs --mpp)"
    say(f"File:       {printable(str(opened.path))}")
    say(f"Format:     {opened.format}")
    say(f"Size:       {opened.width} x {opened.height} px")
    say(f"Pixel size: {pixel_size}")
    if opened.bounds != (0, 0, opened.width, opened.height):
        say("Scanned:    {2} x {3} px at x={0}, y={1}".format(*opened.bounds))
    say(f"Levels:     {', '.join(f'{lv.width} x {lv.height}' for lv in opened.stored_levels)}")
    if opened.unscorable:
        say(f"It can be viewed but not scored: it {opened.unscorable}.")
