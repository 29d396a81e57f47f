"""One picture of the whole path: a slide's scores, and its top tiles with their maps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.explaining.explanation import DEFAULT_THRESHOLD, Explanation
from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.reports.colours import (
    ANNOTATION_COLOUR,
    MASK_COLOUR,
    SCORE_COLOURMAP,
    UNEXAMINED_COLOUR,
)
from napari_slide2pixel.results.calls import is_suspected
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.slides.slide import Slide


def explained_slide(
    slide: Slide,
    card: ModelCard,
    scores: Scores,
    explanations: Sequence[Explanation],
    annotations: Annotations,
) -> Figure:
    figure = Figure(figsize=(12, 4.8), layout="constrained")
    halves = figure.add_gridspec(1, 2, width_ratios=(5, 7))
    overview = figure.add_subplot(halves[0])
    _draw_scores(overview, slide, scores)
    columns = halves[1].subgridspec(2, max(3, len(explanations))).subplots(squeeze=False).T
    lesion = annotations.class_for(card.lesion) or ()  # None would stand for every class
    for number, (explanation, panels) in enumerate(zip(explanations, columns, strict=False), 1):
        tile = explanation.tile
        point_at(overview, number, (tile.x + tile.size / 2, tile.y + tile.size / 2))
        pixels = slide.read_tile(tile, len(explanation.ranks()))
        annotated = annotations.mask(*tile.box, classes=lesion, shape=(len(pixels), len(pixels)))
        for axes, kind in zip(panels, ("abs", "evidence"), strict=True):
            axes.imshow(pixels)
            draw_outline(axes, annotated, ANNOTATION_COLOUR)
            if is_suspected(explanation.score):  # a healthy tile has hot spots too
                draw_outline(axes, explanation.mask(DEFAULT_THRESHOLD, kind), MASK_COLOUR)
        panels[0].set_title(f"Tile {number}: score {explanation.score:.2f}", fontsize=10)
    for axes in (overview, *columns.flat):
        axes.set_axis_off()
    return figure


def draw_outline(axes: Axes, mask: Mask, colour: str, corner: tuple[float, float] = (0, 0)) -> None:
    """Outline a mask whose first pixel lies at `corner`, closed along the mask's own edge."""
    if mask.any():
        xs, ys = (
            np.arange(-1, side + 1) + at for side, at in zip(mask.T.shape, corner, strict=True)
        )
        axes.set_autoscale_on(False)
        axes.contour(xs, ys, np.pad(mask, 1), [0.5], colors=colour, linewidths=1.3)


def point_at(overview: Axes, number: int, place: tuple[float, float]) -> None:
    overview.annotate(
        str(number),
        place,
        (24 * number - 48, 20),
        textcoords="offset points",
        arrowprops={"arrowstyle": "-"},
        bbox={"boxstyle": "circle", "facecolor": "white"},
    )


def draw_overview(axes: Axes, slide: Slide, scores: Scores) -> None:
    """Draw the scanned part of a slide, with grey on the tissue that was not examined."""
    axes.imshow(slide.thumbnail(1000), extent=(0, slide.width, slide.height, 0))
    unexamined, skip = scores.coverage.unexamined, max(scores.coverage.unexamined.shape) // 1000 + 1
    height, width = np.multiply(unexamined.shape, scores.coverage.step)
    greys = to_rgba_array([UNEXAMINED_COLOUR] * 2, alpha=[0, 0.65])
    axes.imshow(greys[unexamined[::skip, ::skip].astype(int)], extent=(0, width, height, 0))
    x, y, width, height = slide.bounds
    axes.set(xlim=(x, x + width), ylim=(y + height, y))


def _draw_scores(axes: Axes, slide: Slide, scores: Scores) -> None:
    draw_overview(axes, slide, scores)
    squares = [Rectangle((x, y), size, size) for x, y, size in scores.grid]
    tiles = PatchCollection(squares, cmap=SCORE_COLOURMAP, alpha=0.5, linewidths=0)
    tiles.set(array=np.asarray(scores.tiles["score"]), clim=(0, 1))
    axes.add_collection(tiles)
    axes.figure.colorbar(tiles, ax=axes, shrink=0.7, label="tile score")
