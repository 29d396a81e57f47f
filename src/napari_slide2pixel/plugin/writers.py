"""napari's writers: annotations, scores and masks for QuPath, and maps as OME-Zarr."""

from pathlib import Path
from typing import Any

import napari
from napari.layers import Layer, Shapes

from napari_slide2pixel.annotations.frames import Placement, placement_on
from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.exports.qupath import mask_regions, tile_regions, write_for_qupath
from napari_slide2pixel.plugin.session import Session
from napari_slide2pixel.plugin.shapes import SOURCE_KEY, annotations_of
from napari_slide2pixel.plugin.slide_layer import LayerData
from napari_slide2pixel.plugin.slide_view import (
    ATTRIBUTION,
    MASK,
    SCORES,
    VIEW_KEY,
    Result,
    SlideView,
)
from napari_slide2pixel.plugin.truths import SEGMENTATION_KEY


def annotation_writer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    layer, viewer = Layer.create(data, attributes, "shapes"), napari.current_viewer()
    save_annotations(Path(path), layer, Session.of(viewer).view_of(layer) if viewer else None)
    return [path]


def save_annotations(path: Path, layer: Shapes, view: SlideView | None) -> None:
    """Write shapes in the coordinates that QuPath has for their slide."""
    source = layer.metadata.get(SOURCE_KEY)
    if view:
        placement = placement_on(view.slide, "qupath")
    elif source and source.frame == "qupath":
        placement = source.placement
    elif source and source.frame == "stage":
        raise Slide2PixelError(f"Open the slide of {source.path.name} before saving it.")
    else:
        placement = Placement()
    regions = annotations_of(layer, view.layer if view else None).regions
    write_geojson(
        path,
        map(Placement().after_undoing(placement).region, regions),
        view.slide.plane if view else 0,
    )


def labels_writer(path: str, layers: list[LayerData]) -> list[str]:
    """Save the tile scores, the explanations' masks or a prediction, with their classes."""
    if (predicted := layers[0][1]["metadata"].get(SEGMENTATION_KEY)) and not layers[1:]:
        if not predicted.is_complete:
            raise Slide2PixelError("The slide is not wholly segmented. Let that finish first.")
        owner = layers[0][1]["metadata"][VIEW_KEY][0]()
        slide = owner.slide if owner else predicted.slide
        write_for_qupath(Path(path), predicted.regions(), slide.qupath_origin, slide.plane)
        return [path]
    view, result, role = _overlay(layers, SCORES, MASK)
    if role == SCORES:
        regions = tile_regions(result.scores, result.card, result.dismissed)
    else:
        kind, threshold = view.shown_mask
        regions = mask_regions(result.explained(kind).values(), result.card, kind, threshold)
    write_for_qupath(Path(path), regions, view.slide.qupath_origin, view.slide.plane)
    return [path]


def attribution_writer(path: str, layers: list[LayerData]) -> list[str]:
    from napari_slide2pixel.exports.ome_zarr import write_attribution

    _, result, _ = _overlay(layers, ATTRIBUTION)
    slide, explained = result.slide, result.explanations.values()
    write_attribution(Path(path), explained, (slide.width, slide.height), slide.require_mpp())
    return [path]


def _overlay(layers: list[LayerData], *roles: str) -> tuple[SlideView, Result, str]:
    owner, role = layers[0][1]["metadata"].get(VIEW_KEY, (None, None))
    if (
        layers[1:]
        or role not in roles
        or not (view := owner())
        or not view.result
        or view.is_scoring
    ):
        raise Slide2PixelError(f"This format is for a scored slide's {' or '.join(roles)} layer.")
    return view, view.result, role
