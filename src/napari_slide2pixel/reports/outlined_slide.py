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
from napari_slide2pixel.geometry import Box
from napari_slide2pixel.reports.colours import DRAWN_COLOUR
from napari_slide2pixel.reports.explained_slide import draw_overview, point_at
from napari_slide2pixel.results.amounts import area_text
from napari_slide2pixel.results.foci import FOCUS_COLOUR
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.slides.slide import Slide

_CLOSE_UPS, _CLOSE_UP_PIXELS, _ROOM_AROUND = 3, 400, 1.3


def outlined_slide(slide: Slide, scores: Scores, annotations: Annotations) -> Figure:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    overview, *close_ups = figure.subplots(1, 1 + _CLOSE_UPS, width_ratios=[2] + [1] * _CLOSE_UPS)
    draw_overview(overview, slide, scores)
    views, pictured = _views(scores), [overview]
    for number, ((title, shape), axes) in enumerate(zip(views, close_ups, strict=False), 1):
        left, top, right, bottom = shape.bounds
        point_at(overview, number, ((left + right) / 2, top))
        side = round(_ROOM_AROUND * max(right - left, bottom - top, scores.grid[0].size / 2))
        x, y = round((left + right - side) / 2), round((top + bottom - side) / 2)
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


def _views(scores: Scores) -> list[tuple[str, BaseGeometry]]:
    """Return what to show close up, with its title: the foci, or else the highest tile."""
    if scores.foci and scores.foci.found:
        return [
            (f"{area_text(focus.mm2)} mm², score {focus.score:.2f}", focus.outline)
            for focus in scores.foci.found[:_CLOSE_UPS]
        ]
    ((x, y, size),) = scores.top(1)
    return [(f"top tile, score {scores.slide_score:.2f}", shapely.box(x, y, x + size, y + size))]


def _draw_edges(
    axes: Axes, shapes: Iterable[BaseGeometry], colour: ColorType, width: float
) -> None:
    rings = shapely.get_rings(shapely.get_parts(np.array(list(shapes), object)))
    lines = [shapely.get_coordinates(ring) for ring in rings]
    axes.add_collection(LineCollection(lines, colors=[colour], linewidths=width), autolim=False)
