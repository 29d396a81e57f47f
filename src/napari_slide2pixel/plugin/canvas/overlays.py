"""The layers that show scores and explanations on a slide. Each is given as layer data."""

from collections.abc import Collection, Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.colors import to_rgba
from napari.utils.colormaps import Colormap, DirectLabelColormap

from napari_slide2pixel.explaining.explanation import Explanation
from napari_slide2pixel.geometry import Mask, Tile, ceil_div
from napari_slide2pixel.models.card import Pooling
from napari_slide2pixel.plugin.canvas.layer_data import LayerData
from napari_slide2pixel.plugin.canvas.placement import Points, to_data
from napari_slide2pixel.plugin.canvas.tile_mosaic import (
    Cell,
    OnDemand,
    Paint,
    TileMosaic,
    mosaic_pyramid,
)
from napari_slide2pixel.reports.colours import (
    BLUE,
    INK_COLOUR,
    MASK_COLOUR,
    ORANGE,
    OVERLAP_COLOURS,
    SCORE_COLOURMAP,
    TISSUE_COLOUR,
    UNEXAMINED_COLOUR,
)
from napari_slide2pixel.results.calls import CUT_OFF, is_suspected
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.coverage import Coverage
from napari_slide2pixel.tissue.mask import TissueMask

SCORE_BINS = 255  # a label per tile would fail above 65,536 tiles
SCORE_OPACITY = 0.5
_FIRST_SUSPECTED_BIN = 1 + round(CUT_OFF * (SCORE_BINS - 1))
CELL_COLOURS = [
    *(to_rgba(BLUE, alpha) for alpha in (0.55, 0.4, 0.25, 0.12)),
    to_rgba(ORANGE, 0),
    to_rgba(ORANGE, 0.35),
    to_rgba(ORANGE, 0.5),
    to_rgba("#ffa000", 0.55),
    to_rgba(MASK_COLOUR, 0.55),
]
"""The cell map's colours, evenly spread from the strongest against to the strongest for."""
CLEAR_TISSUE, INK, INKED_TISSUE = 1, 2, 3
"""The labels of the tissue layer."""


def tissue_layer_data(tissue: TissueMask) -> LayerData:
    labels = tissue.cells * np.uint8(CLEAR_TISSUE) + tissue.ink * np.uint8(INK)
    colours = {CLEAR_TISSUE: TISSUE_COLOUR, INK: INK_COLOUR, INKED_TISSUE: INK_COLOUR}
    return labels, {"colormap": label_colours(colours), "opacity": 0.4}, "labels"


def unexamined_layer_data(coverage: Coverage) -> LayerData:
    # Faint, as this is the very tissue that the reader must judge by eye.
    options = {"colormap": label_colours({1: UNEXAMINED_COLOUR}), "opacity": 0.35}
    return coverage.unexamined.view(np.uint8), options, "labels"


def score_layer_data(slide: Slide, size: int, scores: Mapping[Tile, float]) -> LayerData:
    """Return one pixel per tile: 0 where not scored, else 1 to 255 for scores from 0 to 1.

    Only the suspected tiles have a colour.
    """
    bins = np.zeros(grid_shape(slide, size), np.uint8)
    for tile, score in scores.items():
        highest = SCORE_BINS if is_suspected(score) else _FIRST_SUSPECTED_BIN - 1
        bins[_cell(tile)] = min(1 + round(score * (SCORE_BINS - 1)), highest)
    colours = matplotlib.colormaps[SCORE_COLOURMAP](np.linspace(0, 1, SCORE_BINS))
    colours[: _FIRST_SUSPECTED_BIN - 1] = 0
    options = {"colormap": label_colours(dict(enumerate(colours, 1))), "opacity": SCORE_OPACITY}
    return bins, options, "labels"


def attribution_layer_data(
    slide: Slide, explained: Collection[Explanation], kind: str
) -> LayerData:
    # Low ranks are clear, so that the tissue stays readable. Green is H&E's missing hue.
    colours = Colormap(
        [(0, 0.3, 0.2, 0), (0, 0.3, 0.2, 0), (0, 0.6, 0.3, 0.55), (0.85, 1, 0.1, 1)],
        controls=[0, 0.5, 0.8, 1],
        name="attribution",
    )
    options = {"colormap": colours, "contrast_limits": (0, 1), "opacity": 0.55, "multiscale": True}
    return _mosaic(slide, explained, kind, np.asarray, np.float32("nan")), options, "image"


def cell_layer_data(
    slide: Slide, explained: Collection[Explanation], pooling: Pooling
) -> LayerData:
    """Return the cell maps, on a scale that the model alone sets. It is clear around 0."""
    tiles = {_cell(each.tile): each.cells for each in explained if each.cells is not None}
    shape = grid_shape(slide, next(iter(explained)).tile.size)
    limit = -2 * pooling.healthy_logit
    options = {
        "colormap": Colormap(CELL_COLOURS, name="cell map"),
        "contrast_limits": (-limit, limit),
        "opacity": 0.7,
        "multiscale": True,
    }
    levels = mosaic_pyramid(tiles, shape, pooling.cells, np.asarray, np.float32("nan"))
    return levels, options, "image"


def mask_layer_data(
    slide: Slide, explained: Collection[Explanation], kind: str, threshold: float
) -> LayerData:
    levels = _mosaic(slide, explained, kind, lambda ranks: ranks >= threshold, np.uint8(0))
    options = {"colormap": label_colours({1: MASK_COLOUR}), "opacity": 1.0, "multiscale": True}
    return levels, options, "labels"


def overlap_layer_data(slide: Slide, tile: Tile, own: Mask, other: Mask) -> LayerData:
    """Return where two masks agree and differ. They start at the tile's corner, and may go on."""
    side, (row, column) = len(own) // 2, _cell(tile)
    labels = own * np.uint8(1) + other * np.uint8(2)
    quarters = {
        (row + down, column + across): labels[down * side :, across * side :][:side, :side]
        for down, across in np.ndindex(2, 2)
    }
    levels = mosaic_pyramid(quarters, grid_shape(slide, tile.size), side, np.asarray, np.uint8(0))
    colours = label_colours(dict(enumerate(OVERLAP_COLOURS, 1)))
    return levels, {"colormap": colours, "opacity": 0.5, "multiscale": True}, "labels"


def caption_layer_data(scores: Mapping[Tile, float]) -> LayerData:
    """Return each explained tile's score, written in its corner."""
    corners = [np.add(tile[:2], tile.size * 0.02) for tile in scores]
    options = {
        "features": {"score": list(scores.values())},
        "text": {"string": "{score:.2f}", "color": "black", "size": 14, "anchor": "lower_left"},
        "size": 0,
        "border_width": 0,
        "face_color": "transparent",
    }
    return to_data(corners), options, "points"


def frame_layer_data(tiles: Sequence[Tile]) -> LayerData:
    """Return the tiles' edges. As Shapes they could pass for annotations."""
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * tiles[0].size
    corners = to_data(np.array(tiles)[:, None, :2] + square)
    edges = np.stack([corners, np.roll(corners, -1, axis=1) - corners], axis=2).reshape(-1, 2, 2)
    return line_layer_data(edges)


def line_layer_data(segments: Points, colour: str = "black") -> LayerData:
    return segments, {"edge_color": colour, "vector_style": "line", "opacity": 1.0}, "vectors"


def cross_layer_data(tiles: Sequence[Tile]) -> LayerData:
    edges, options, kind = frame_layer_data(tiles)
    corners = edges[:, 0].reshape(-1, 4, 2)
    diagonals = np.stack([corners[:, :2], corners[:, 2:] - corners[:, :2]], axis=2)
    return diagonals.reshape(-1, 2, 2), options, kind


def _mosaic(
    slide: Slide, explained: Collection[Explanation], kind: str, paint: Paint, empty: np.generic
) -> list[TileMosaic]:
    at, any_one = {_cell(each.tile): each for each in explained}, next(iter(explained))
    tiles = OnDemand(at, lambda cell: at[cell].ranks(kind))
    small = OnDemand(at, lambda cell: (at[cell].previews or at[cell].maps)[kind])
    shape = grid_shape(slide, any_one.tile.size)
    return mosaic_pyramid(tiles, shape, len(any_one.ranks(kind)), paint, empty, small)


def label_colours(colours: Mapping[int, object]) -> DirectLabelColormap:
    return DirectLabelColormap(color_dict={None: "transparent", 0: "transparent"} | dict(colours))


def grid_shape(slide: Slide, size: int) -> Cell:
    return ceil_div(slide.height, size), ceil_div(slide.width, size)


def _cell(tile: Tile) -> Cell:
    return tile.y // tile.size, tile.x // tile.size
