"""One picture of a cell model's finding: a slide's outlines on plain H&E, and its foci close up."""

from collections.abc import Iterable

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.typing import ColorType
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.reports.colours import DRAWN_COLOUR
from napari_slide2pixel.reports.explained_slide import draw_overview, point_at
from napari_slide2pixel.results.amounts import area_text
from napari_slide2pixel.results.foci import FOCUS_COLOUR, Focus
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.slides.slide import Slide

_CLOSE_UPS, _CLOSE_UP_PIXELS = 3, 400
_MOST_TILES, _ROOM_AROUND = 1.2, 1.3


def outlined_slide(slide: Slide, scores: Scores, annotations: Annotations) -> Figure:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    overview, *close_ups = figure.subplots(1, 1 + _CLOSE_UPS, width_ratios=[2] + [1] * _CLOSE_UPS)
    draw_overview(overview, slide, scores)
    views, pictured = _views(scores), [overview]
    for number, ((title, shape, peak), axes) in enumerate(zip(views, close_ups, strict=False), 1):
        point_at(overview, number, (peak.x + peak.size / 2, peak.y + peak.size / 2))
        x, y, side = _close_up(shape, peak, scores.grid[0].size)
        pixels = slide.read_scaled(Box(x, y, side, side), _CLOSE_UP_PIXELS, _CLOSE_UP_PIXELS)
        axes.imshow(pixels, extent=(x, x + side, y + side, y))
        axes.set_title(f"{number}: {title}", fontsize=10)
        pictured.append(axes)
    lesion = annotations.class_for(scores.lesion)
    drawn = [region.geometry for region in annotations.regions if region.class_name == lesion]
    outlines = [region.geometry for region in scores.outlines.regions]
    for axes in pictured:
        _draw_edges(axes, drawn, DRAWN_COLOUR, 0.8)
        _draw_edges(axes, outlines, tuple(np.divide(FOCUS_COLOUR, 255)), 1.8)
    for axes in (overview, *close_ups):
        axes.set_axis_off()
    return figure


def _views(scores: Scores) -> list[tuple[str, BaseGeometry, Tile]]:
    """Return what to show close up, with its title and peak: the foci, or else the highest tile."""
    if scores.foci and scores.foci.found:
        return [
            (_title(focus, scores), focus.outline, focus.peak)
            for focus in scores.foci.found[:_CLOSE_UPS]
        ]
    x, y, size = tile = scores.top(1)[0]
    square = shapely.box(x, y, x + size, y + size)
    return [(f"top tile, score {scores.slide_score:.2f}", square, tile)]


def _title(focus: Focus, scores: Scores) -> str:
    title = f"{area_text(focus.mm2)} mm², score {focus.score:.2f}"
    return f"{title}\nunlike anything in training" if focus.peak in scores.unfamiliar else title


def _close_up(shape: BaseGeometry, peak: Tile, tile_size: int) -> Tile:
    """Return a square that holds a shape, or its peak if the nuclei would be too small to see."""
    left, top, right, bottom = shape.bounds
    extent, most = max(right - left, bottom - top, tile_size / 2), _MOST_TILES * tile_size
    side = round(_ROOM_AROUND * min(extent, most))
    x, y = (left + right) / 2, (top + bottom) / 2
    if extent > most:
        x, y = peak.x + peak.size / 2, peak.y + peak.size / 2
    return Tile(round(x - side / 2), round(y - side / 2), side)


def _draw_edges(
    axes: Axes, shapes: Iterable[BaseGeometry], colour: ColorType, width: float
) -> None:
    rings = shapely.get_rings(shapely.get_parts(np.array(list(shapes), object)))
    lines = [shapely.get_coordinates(ring) for ring in rings]
    axes.add_collection(LineCollection(lines, colors=[colour], linewidths=width), autolim=False)
