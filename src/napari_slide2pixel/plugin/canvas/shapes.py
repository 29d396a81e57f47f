"""Annotations as a Shapes layer, and any Shapes layer as annotations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.colors import rgb_to_hsv, to_rgb
from napari.layers import Layer, Shapes
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.frames import Frame, Placement, placement_on
from napari_slide2pixel.annotations.geojson import reshaped, write_geojson
from napari_slide2pixel.annotations.read import read_regions
from napari_slide2pixel.annotations.regions import UNCLASSIFIED, Annotations, Region
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.plugin.canvas.layer_data import HAND_OVER_KEY, LayerData, handed_over
from napari_slide2pixel.plugin.canvas.outlines import (
    geometry_of,
    outline,
    shown_outlines,
    with_detail,
)
from napari_slide2pixel.plugin.canvas.placement import from_data, layer_to_slide, to_data
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.reports.colours import CLASS_COLOURS
from napari_slide2pixel.slides.slide import Slide

CLASS_FEATURE, PART_FEATURE = "class", "part"
_INSTEAD_OF_GREEN = "#1a237e"
_FLOAT32_SLACK = 0.07  # at a million pixels from the origin


@dataclass(frozen=True)
class Part:
    """One shape of a region, which may have several."""

    region: int
    geometry: BaseGeometry
    shown: NDArray[np.float32]


@dataclass(frozen=True)
class ShapesSource:
    """What a layer was loaded from, in full: napari holds it thinned, and as float32."""

    path: Path
    frame: Frame
    placement: Placement
    regions: list[Region]
    parts: list[Part]

    @classmethod
    def of(
        cls, path: Path, frame: Frame, placement: Placement, regions: Iterable[Region]
    ) -> "ShapesSource":
        kept = Annotations(regions).regions
        geometries = np.array([region.geometry for region in kept], object)
        pieces, owners = shapely.get_parts(geometries, return_index=True)
        shown = (to_data(each).astype(np.float32) for each in shown_outlines(pieces.tolist()))
        return cls(path, frame, placement, kept, list(map(Part, owners.tolist(), pieces, shown)))


def source_of(layer: Layer) -> ShapesSource | None:
    """Return what a layer was loaded from; None for one that was drawn here."""
    return handed_over(layer, ShapesSource)


def annotation_layer_data(path: Path, slide: Slide | None = None) -> LayerData:
    """Return a file as a Shapes layer. With no slide it keeps its coordinates until `place_on`."""
    regions, frame = read_regions(path, slide.plane if slide else 0)
    placement = placement_on(slide, frame) if slide else Placement()
    source = ShapesSource.of(path, frame, placement, map(placement.region, regions))
    return _layer_data(source, f"{path.name.partition('.')[0]} annotations")


def drawing_layer_data(path: Path, regions: Iterable[Region], name: str) -> LayerData:
    """Return a layer for a reader's saved outlines, which are in the slide's own pixels."""
    return _layer_data(ShapesSource.of(path, "scan", Placement(), regions), name)


def _layer_data(source: ShapesSource, layer_name: str) -> LayerData:
    owners = [source.regions[part.region] for part in source.parts]
    names = [region.class_name for region in owners]
    colours = dict(zip(dict.fromkeys(names), cycle(CLASS_COLOURS), strict=False))
    colours |= {each.class_name: "#" + bytes(each.colour).hex() for each in owners if each.colour}
    features = {CLASS_FEATURE: pd.Series(names, dtype=object), PART_FEATURE: range(len(names))}
    options = {
        "name": layer_name,
        "ndim": 2,
        "shape_type": ["polygon" if each.has_area else "path" for each in owners] or "polygon",
        "features": pd.DataFrame(features),
        "feature_defaults": {CLASS_FEATURE: names[-1] if names else UNCLASSIFIED, PART_FEATURE: -1},
        "edge_color": [_never_green(colours[name]) for name in names] or CLASS_COLOURS[0],
        "face_color": "transparent",  # napari fills some polygons with holes wrongly
        "opacity": 1.0,
        "metadata": {HAND_OVER_KEY: source},
    }
    return [part.shown for part in source.parts], options, "shapes"


def draw_class(layer: Shapes, name: str) -> None:
    """Give a class to all that is drawn in an empty layer."""
    layer.features = pd.DataFrame({CLASS_FEATURE: pd.Series(dtype=object)})
    layer.feature_defaults = {CLASS_FEATURE: name}


def _never_green(colour: str) -> str:
    """Return the colour to show an annotation in. In green it would pass for a model's outline."""
    hue, saturation, _ = rgb_to_hsv(to_rgb(colour))
    return _INSTEAD_OF_GREEN if 70 < 360 * hue < 170 and saturation > 0.25 else colour


def place_on(layer: Shapes, slide: Slide) -> None:
    """Move a loaded layer's shapes, edits included, to where its file puts them on a slide."""
    if not (old := source_of(layer)):
        return
    placement = placement_on(slide, old.frame)
    if placement == old.placement:
        return
    move = placement.after_undoing(old.placement)
    new = ShapesSource.of(old.path, old.frame, placement, map(move.region, old.regions))
    data = [
        to_data(move.points(from_data(vertices)))
        if index is None or not np.array_equal(vertices, old.parts[index].shown)
        else new.parts[index].shown
        for vertices, index in zip(layer.data, _part_indices(layer, old), strict=True)
    ]
    layer.metadata[HAND_OVER_KEY] = new
    layer.data = data


def annotations_of(layer: Shapes, slide_layer: Layer | None) -> Annotations:
    """Return a layer's shapes in a slide's pixels, or with no slide in the layer's own."""
    regions = _regions_of(layer)
    matrix, offset = layer_to_slide(layer, layer if slide_layer is None else slide_layer)
    if np.array_equal(matrix, np.eye(2)) and not offset.any():
        return Annotations(regions)
    return Annotations(each.transformed(lambda xy: xy @ matrix + offset) for each in regions)


def _regions_of(layer: Shapes) -> Iterator[Region]:
    source = source_of(layer)
    names = layer.features.get(CLASS_FEATURE, [None] * layer.nshapes)
    pieces: dict[tuple[int, str], list[BaseGeometry]] = defaultdict(list)
    shapes = zip(layer.data, layer.shape_type, names, _part_indices(layer, source), strict=False)
    for vertices, kind, name, index in shapes:
        name = UNCLASSIFIED if pd.isna(name) or name == "" else str(name)
        part = source.parts[index] if source and index is not None else None
        if part and (geometry := _as_edited(part, vertices, kind)) is not None:
            pieces[part.region, name].append(geometry)
        else:
            yield Region(geometry_of(from_data(vertices), kind), name)
    if not source:
        return
    for (index, name), geometries in pieces.items():
        region = source.regions[index]
        colour = region.colour if name == region.class_name else None
        for geometry in _gathered(geometries, region.geometry):
            yield replace(reshaped(region, geometry), class_name=name, colour=colour)


def _part_indices(layer: Shapes, source: ShapesSource | None) -> list[int | None]:
    count = len(source.parts) if source else 0
    stated: Iterable[Any] = layer.features.get(PART_FEATURE, [-1] * layer.nshapes)
    return [int(n) if isinstance(n, int | float) and 0 <= n < count else None for n in stated]


def _as_edited(part: Part, vertices: NDArray[np.float32], kind: str) -> BaseGeometry | None:
    """Return a part in full with its edits; None for a new shape that only inherited its number."""
    if np.array_equal(vertices, part.shown):
        return part.geometry
    if vertices.shape == part.shown.shape:
        shifts = vertices.astype(float) - part.shown
        if np.ptp(shifts, axis=0).max() < _FLOAT32_SLACK:
            return shapely.transform(part.geometry, lambda xy: xy + shifts.mean(axis=0)[::-1])
    elif {*map(tuple, vertices.tolist())}.isdisjoint(map(tuple, part.shown.tolist())):
        return None
    detailed = with_detail(vertices, part.shown, to_data(outline(part.geometry)))
    return geometry_of(from_data(detailed if kind in ("polygon", "path") else vertices), kind)


def _gathered(pieces: list[BaseGeometry], whole: BaseGeometry) -> list[BaseGeometry]:
    """Return the pieces of a region that had several as one again, where that is valid."""
    if any(f"Multi{piece.geom_type}" != whole.geom_type for piece in pieces):
        return pieces
    joined = type(whole)(pieces)  # type: ignore[call-arg]
    return [joined] if joined.is_valid else pieces


def save_annotations(path: Path, layer: Shapes, view: SlideView | None) -> None:
    """Write shapes in the coordinates that QuPath has for their slide."""
    source = source_of(layer)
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
