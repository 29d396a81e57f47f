"""Time to load 2,000 polygons of 3 million vertices onto a slide, and then to pan and zoom.

python benchmarks/annotations.py SLIDE
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
import shapely
import typer

from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.demo.liver import blob
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.canvas.shapes import annotations_of

POLYGONS, VERTICES = 2000, 1500


def traced(rng: np.random.Generator, x: float, y: float) -> Region:
    """Return an outline that wobbles by about a pixel, as one traced from a mask does."""
    ring = blob(rng, 0, 0, 400).exterior
    points = shapely.get_coordinates(
        ring.interpolate(np.arange(VERTICES) / VERTICES, normalized=True)
    )
    points *= 1 + rng.uniform(-1, 1, (VERTICES, 1)) / 400
    return Region(shapely.Polygon(points + np.array([x, y])), "Necrosis")


def main(slide: Path) -> None:
    viewer, rng = napari.Viewer(), np.random.default_rng(0)
    (image,) = viewer.open(slide, plugin="napari-slide2pixel")
    canvas, camera = Canvas.of(viewer), viewer.scene.camera

    def timed(name: str, action: Callable[[], object]) -> None:
        began = time.monotonic()
        action()
        viewer.screenshot(flash=False)
        print(f"{name}: {time.monotonic() - began:.2f} s")

    def pan() -> None:
        camera.center = np.add(camera.center, (0, 0, 20 / camera.zoom))

    def zoom() -> None:
        camera.zoom *= 2
        canvas.navigation.suit_zoom()

    timed("first paint", lambda: None)
    timed("pan, slide alone", pan)
    with tempfile.TemporaryDirectory() as folder:
        path, places = Path(folder, "many.geojson"), rng.random((POLYGONS, 2))
        write_geojson(path, [traced(rng, *place) for place in places * image.data[0].shape[1::-1]])
        timed("load", lambda: viewer.open(path, plugin="napari-slide2pixel"))
    timed("pan", pan)
    timed("zoom", zoom)
    full = annotations_of(viewer.layers[-1], image).regions
    print(f"vertices shown: {sum(map(len, viewer.layers[-1].data)):,}")
    print(f"vertices measured: {shapely.get_num_coordinates([r.geometry for r in full]).sum():,}")
    viewer.close()


if __name__ == "__main__":
    typer.run(main)
