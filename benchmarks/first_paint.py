"""Time and memory from asking napari to open a slide until it is on the screen.

python benchmarks/first_paint.py SLIDE
"""

import resource
import time
from pathlib import Path

import napari
import typer


def main(slide: Path) -> None:
    began = time.monotonic()
    viewer = napari.Viewer()
    viewer.window.add_plugin_dock_widget("napari-slide2pixel", "All steps")
    viewer.screenshot(flash=False)
    ready = time.monotonic()
    viewer.open(slide, plugin="napari-slide2pixel")
    viewer.screenshot(flash=False)
    print(f"napari and the widgets: {ready - began:.1f} s")
    print(f"first paint: {time.monotonic() - ready:.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")
    viewer.close()


if __name__ == "__main__":
    typer.run(main)
