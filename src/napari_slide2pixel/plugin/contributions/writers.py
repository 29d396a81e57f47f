"""napari's writers: annotations, scores and masks for QuPath, and maps as OME-Zarr."""

from pathlib import Path
from typing import Any

from napari.layers import Layer

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.exports.qupath import tile_regions, write_for_qupath
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.canvas.layer_data import LayerData
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.shapes import save_annotations
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.state.result import Result


def annotation_writer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save a Shapes layer in the coordinates that QuPath has for its slide."""
    view, _ = _find(attributes)
    save_annotations(Path(path), Layer.create(data, attributes, "shapes"), view)
    return [path]


def labels_writer(path: str, layers: list[LayerData]) -> list[str]:
    """Save the tile scores, the outlines, the masks or a prediction, with their classes."""
    view, role = _find(layers[0][1])
    if view and role is Role.PREDICTION and (predicted := view.state.prediction) and not layers[1:]:
        if not predicted.is_complete:
            raise Slide2PixelError("The slide is not wholly segmented. Let that finish first.")
        write_for_qupath(
            Path(path), predicted.regions(), view.slide.qupath_origin, view.slide.plane
        )
        return [path]
    view, result = _scored(layers, Role.SCORES, Role.OUTLINES, Role.MASK)
    if role is Role.SCORES:
        regions = tile_regions(result.scores, result.card, result.dismissed)
    elif role is Role.OUTLINES:
        regions = result.standing.outlines.regions
    else:
        regions = view.mask_regions()
    write_for_qupath(Path(path), regions, view.slide.qupath_origin, view.slide.plane)
    return [path]


def attribution_writer(path: str, layers: list[LayerData]) -> list[str]:
    """Save the explained tiles' maps as one OME-Zarr image."""
    from napari_slide2pixel.exports.ome_zarr import write_attribution

    _, result = _scored(layers, Role.ATTRIBUTION, Role.CELLS)
    slide, explained = result.slide, result.explanations.values()
    write_attribution(Path(path), explained, (slide.width, slide.height), slide.require_mpp())
    return [path]


def _scored(layers: list[LayerData], *roles: Role) -> tuple[SlideView, Result]:
    """Return the slide and the result behind a single layer that has one of these roles."""
    view, role = _find(layers[0][1])
    if layers[1:] or role not in roles or not (view and view.state.result):
        raise Slide2PixelError(f"This format is for a scored slide's {' or '.join(roles)} layer.")
    return view, view.state.result


def _find(attributes: dict[str, Any]) -> tuple[SlideView | None, Role | None]:
    """Return the slide and the role of the layer that is being saved.

    A writer gets no layer, only its attributes. Their `metadata` is the layer's own dictionary.
    """
    for canvas in Canvas.all():
        for layer in canvas.views.layers:
            if layer.metadata is attributes["metadata"]:
                return canvas.views.under(layer), canvas.views.registry.role_of(layer)
    return None, None
