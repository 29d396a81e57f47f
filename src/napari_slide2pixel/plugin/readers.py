"""napari's readers for slides and for annotations."""

from collections.abc import Callable
from pathlib import Path

import napari

from napari_slide2pixel.annotations.read import ANNOTATION_SUFFIXES
from napari_slide2pixel.plugin.session import Session
from napari_slide2pixel.plugin.shapes import annotation_layer_data
from napari_slide2pixel.plugin.slide_layer import LayerData, slide_layer_data
from napari_slide2pixel.slides.formats import SLIDE_SUFFIXES
from napari_slide2pixel.slides.slide import open_slide

Reader = Callable[[str], list[LayerData]]


def slide_reader(path: str | list[str]) -> Reader | None:
    return read_slide if _ends_with(path, SLIDE_SUFFIXES) else None


def annotation_reader(path: str | list[str]) -> Reader | None:
    return read_annotation_file if _ends_with(path, ANNOTATION_SUFFIXES) else None


def read_slide(path: str) -> list[LayerData]:
    _watch_viewer()
    return [slide_layer_data(open_slide(path))]


def read_annotation_file(path: str) -> list[LayerData]:
    view = session.current if (session := _watch_viewer()) else None
    data, options, kind = annotation_layer_data(Path(path))
    # With other units than the slide's, even for a moment, napari warns that it ignores them all.
    return [(data, options | {"units": view.layer.units if view else ("um", "um")}, kind)]


def _ends_with(path: str | list[str], suffixes: tuple[str, ...]) -> bool:
    return isinstance(path, str) and Path(path).name.lower().endswith(suffixes)


def _watch_viewer() -> Session | None:
    """A reader cannot place its layer. The viewer's session does, as the layer arrives."""
    viewer = napari.current_viewer()
    return None if viewer is None else Session.of(viewer)
