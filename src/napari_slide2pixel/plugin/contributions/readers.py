"""napari's readers for slides and for annotations."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from napari_slide2pixel.annotations.read import ANNOTATION_SUFFIXES
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.canvas.layer_data import LayerData, slide_layer_data
from napari_slide2pixel.plugin.canvas.shapes import annotation_layer_data
from napari_slide2pixel.results.folder import RUN_FILE
from napari_slide2pixel.slides.formats import SLIDE_SUFFIXES
from napari_slide2pixel.slides.slide import open_slide

Reader = Callable[[str], list[LayerData]]
_NO_LAYER: list[Any] = [(None,)]  # how a reader tells napari that all went well


def slide_reader(path: str | list[str]) -> Reader | None:
    """Return the reader for a slide or a results folder, or None for anything else."""
    if _ends_with(path, SLIDE_SUFFIXES):
        return lambda path: read_slide(path) or _NO_LAYER
    return read_results if isinstance(path, str) and Path(path, RUN_FILE).is_file() else None


def annotation_reader(path: str | list[str]) -> Reader | None:
    """Return the reader for an annotation file, or None for anything else."""
    return read_annotation_file if _ends_with(path, ANNOTATION_SUFFIXES) else None


def read_slide(path: str) -> list[LayerData]:
    """Return a slide's layer. One that is open already is only brought into view."""
    canvas, slide = _watch_viewer(), open_slide(path)
    if canvas and (view := canvas.views.at(slide.path)):
        canvas.look_at(view)
        return []
    return [slide_layer_data(slide)]


def read_results(path: str) -> list[LayerData]:
    """Open a results folder in the Study tab."""
    if (viewer := napari.current_viewer()) is None:
        raise Slide2PixelError(f"{path} is a results folder, which needs napari's window.")
    _, workbench = viewer.window.add_plugin_dock_widget("napari-slide2pixel", "All steps")
    workbench.parentWidget().show()
    workbench.setCurrentWidget(workbench.study)
    workbench.study.open(Path(path))
    return _NO_LAYER


def read_annotation_file(path: str) -> list[LayerData]:
    view = canvas.current if (canvas := _watch_viewer()) else None
    data, options, kind = annotation_layer_data(Path(path))
    # With other units than the slide's, even for a moment, napari warns that it ignores them all.
    return [(data, options | {"units": view.layer.units if view else ("um", "um")}, kind)]


def _ends_with(path: str | list[str], suffixes: tuple[str, ...]) -> bool:
    return isinstance(path, str) and Path(path).name.lower().endswith(suffixes)


def _watch_viewer() -> Canvas | None:
    """Return the viewer's canvas, which places a layer as it arrives. A reader cannot."""
    viewer = napari.current_viewer()
    return None if viewer is None else Canvas.of(viewer)
