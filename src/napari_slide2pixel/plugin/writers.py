"""napari's writer for annotations, as QuPath GeoJSON."""

from pathlib import Path
from typing import Any

import napari
from napari.layers import Layer, Shapes

from napari_slide2pixel.annotations.frames import Placement, placement_on
from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.plugin.session import Session
from napari_slide2pixel.plugin.shapes import SOURCE_KEY, annotations_of
from napari_slide2pixel.plugin.slide_view import SlideView


def annotation_writer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    layer, viewer = Layer.create(data, attributes, "shapes"), napari.current_viewer()
    save_annotations(Path(path), layer, Session.of(viewer).view_of(layer) if viewer else None)
    return [path]


def save_annotations(path: Path, layer: Shapes, view: SlideView | None) -> None:
    """Write shapes in the coordinates that QuPath has for their slide."""
    source = layer.metadata.get(SOURCE_KEY)
    if source and source.frame == "qupath":
        placement = source.placement
    elif view:
        placement = placement_on(view.slide, "qupath")
    elif source and source.frame == "stage":
        raise Slide2PixelError(f"Open the slide of {source.path.name} before saving it.")
    else:
        placement = Placement()
    regions = annotations_of(layer, view.layer if view else None).regions
    write_geojson(path, map(Placement().after_undoing(placement).region, regions))
