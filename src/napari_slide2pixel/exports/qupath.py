"""Tile scores and explanation masks as GeoJSON for QuPath."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.frames import Placement
from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.annotations.regions import Colour, Region
from napari_slide2pixel.annotations.tracing import traced
from napari_slide2pixel.explaining.explanation import Explanation
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.results.calls import is_suspected
from napari_slide2pixel.results.scores import Scores

_ORANGE, _BLUE, _GREY, _YELLOW = (230, 97, 0), (0, 114, 178), (144, 144, 144), (255, 230, 0)


def tile_regions(scores: Scores, card: ModelCard, dismissed: Collection[Tile] = ()) -> list[Region]:
    """Return a square for each tile. Dismissed tiles say so, and dismissed foci do not count."""
    if scores.foci:
        scores, dismissed = scores.without(dismissed), ()
    regions = []
    for (x, y, size), score, exact in zip(
        scores.grid, scores.tiles["score"].tolist(), scores.exact.tolist(), strict=True
    ):
        name, colour = card.call(score), _ORANGE if is_suspected(score) else _BLUE
        if (x, y, size) in dismissed:
            name, colour = "dismissed as artefact", _GREY
        square = shapely.box(x, y, x + size, y + size)
        regions.append(_object("tile", square, name, colour, {"score": score, "exact": int(exact)}))
    return regions


def mask_regions(
    explanations: Iterable[Explanation], card: ModelCard, kind: str, threshold: float
) -> list[Region]:
    """Return the masks as regions, classed by the tile's call: a healthy tile has a mask too."""
    return [
        _object(
            "detection",
            traced(each.mask(threshold, kind), each.tile.box),
            f"{kind} map ({card.call(each.score)})",
            _YELLOW,
            {"score": each.score, "threshold": threshold},
        )
        for each in explanations
    ]


def signed(region: Region, reader: str) -> Region:
    """Return a reader's outline with their name, which QuPath shows as its description."""
    properties = {"objectType": "annotation", **region.extras.get("properties", {})}
    properties["description"] = f"Drawn by {reader or 'a reader who gave no name'}"
    return replace(region, extras={**region.extras, "properties": properties})


def write_for_qupath(
    path: Path, regions: Iterable[Region], origin: tuple[int, int], plane: int = 0
) -> None:
    """Write a slide's regions, given where QuPath's pixels start and the slide's focal plane."""
    write_geojson(path, map(Placement(offset=(-origin[0], -origin[1])).region, regions), plane)


def _object(
    kind: str, geometry: BaseGeometry, name: str, colour: Colour, measurements: Mapping[str, float]
) -> Region:
    return Region(
        geometry, name, colour, {"properties": {"objectType": kind, "measurements": measurements}}
    )
