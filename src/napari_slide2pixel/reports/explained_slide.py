"""One picture of the whole path: a slide's scores, its top tile, and that tile's maps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.explaining.explanation import DEFAULT_THRESHOLD, Explanation
from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.networks.card import ModelCard
from napari_slide2pixel.reports.colours import ANNOTATION_COLOUR, MASK_COLOUR, SCORE_COLOURMAP
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.storage import atomic


def save_explained_slide(
    path: Path,
    slide: Slide,
    card: ModelCard,
    scores: Scores,
    explanation: Explanation,
    annotations: Annotations,
) -> None:
    figure = Figure(figsize=(15, 5.4), layout="constrained")
    panels: Sequence[Axes] = figure.subplots(1, 3)
    _draw_scores(panels[0], slide, scores)
    panels[0].set_title(f"{slide.name}: {scores.slide_score:.2f}", parse_math=False)

    pixels = slide.read_tile(explanation.tile, card.tile_size)
    annotated = annotations.mask(*explanation.tile.box, shape=(card.tile_size, card.tile_size))
    for axes, kind, name in zip(
        panels[1:], ("abs", "evidence"), ("Contextual map", "Evidence map"), strict=True
    ):
        axes.imshow(pixels)
        _outline(axes, annotated, ANNOTATION_COLOUR)
        _outline(axes, explanation.mask(DEFAULT_THRESHOLD, kind), MASK_COLOUR)
        axes.set_title(f"{name} of the top tile (score {explanation.score:.2f})")
    for axes in panels:
        axes.set_axis_off()
    legend = f"Yellow: the top {1 - DEFAULT_THRESHOLD:.0%} of pixels. Cyan: the annotation."
    figure.supxlabel(f"{legend}\n{card.caption()}", fontsize=10, parse_math=False)
    with atomic(path) as draft:
        figure.savefig(draft, dpi=100)


def _draw_scores(axes: Axes, slide: Slide, scores: Scores) -> None:
    axes.imshow(slide.thumbnail(1000), extent=(0, slide.width, slide.height, 0))
    squares = [Rectangle((x, y), size, size) for x, y, size in scores.grid]
    tiles = PatchCollection(squares, cmap=SCORE_COLOURMAP, alpha=0.45)
    tiles.set(array=np.asarray(scores.tiles["score"]), clim=(0, 1))
    axes.add_collection(tiles)
    axes.figure.colorbar(tiles, ax=axes, shrink=0.7, label="tile score")


def _outline(axes: Axes, mask: Mask, colour: str) -> None:
    if mask.any() and not mask.all():
        axes.contour(mask, [0.5], colors=colour, linewidths=1.5)
