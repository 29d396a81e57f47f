"""The paper's figures 3, 4 and 7: tiles with their masks."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from napari_slide2pixel.evaluating.illustrations import PairIllustration, TileIllustration
from napari_slide2pixel.evaluating.overlap import precision
from napari_slide2pixel.explaining.explanation import DEFAULT_THRESHOLD
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.reports.colours import ANNOTATION_COLOUR, MASK_COLOUR
from napari_slide2pixel.reports.explained_slide import draw_outline
from napari_slide2pixel.reports.page import figure_text

_THRESHOLDS = (0.6, 0.7, 0.8, 0.9, 0.95)


def maps_figure(
    illustrations: Mapping[str, TileIllustration], kinds: Sequence[str], *, predicted: bool
) -> Figure | None:
    if not illustrations:
        return None
    figure, grid = picture_grid(len(illustrations), 1 + len(kinds))
    for (name, illustration), (first, *others) in zip(illustrations.items(), grid, strict=True):
        show_picture(first, illustration.pixels, f"{name[-16:]}: score {illustration.score:.2f}")
        draw_outline(first, illustration.annotated, ANNOTATION_COLOUR)
        if predicted:
            draw_outline(first, illustration.truth, "white")
        for axes, kind, ranks in zip(others, kinds, illustration.ranks, strict=False):
            _show_mask(axes, illustration, ranks, DEFAULT_THRESHOLD, kind)
    return figure


def thresholds_figure(illustrations: Mapping[str, TileIllustration]) -> Figure | None:
    if not illustrations:
        return None
    figure, grid = picture_grid(len(illustrations), len(_THRESHOLDS))
    for illustration, row in zip(illustrations.values(), grid, strict=True):
        for axes, threshold in zip(row, _THRESHOLDS, strict=True):
            _show_mask(axes, illustration, illustration.ranks[0], threshold, f"t = {threshold}")
    return figure


def pairs_figure(illustrations: Mapping[str, PairIllustration]) -> Figure | None:
    if not illustrations:
        return None
    figure, grid = picture_grid(ceil_div(len(illustrations), 4), 4)
    ordered = sorted(illustrations.items(), key=lambda item: -np.nan_to_num(item[1].iou))
    for axes, (name, pair) in zip(grid.flat, ordered, strict=False):
        side, corners = pair.masks.shape[1], ((0, 0), tuple(pair.shift))
        for pixels, mask, (x, y), colour in zip(
            pair.pixels, pair.masks, corners, (MASK_COLOUR, ANNOTATION_COLOUR), strict=True
        ):
            axes.imshow(pixels, extent=(x - 0.5, x + side - 0.5, y + side - 0.5, y - 0.5))
            axes.add_patch(Rectangle((x, y), side, side, fill=False, color=colour, linewidth=2))
            draw_outline(axes, mask, colour, (x, y))
        (left, top), (right, bottom) = np.min(corners, 0) - 4, np.max(corners, 0) + side + 4
        axes.set(xlim=(left, right), ylim=(bottom, top))
        axes.set_title(f"{name[-16:]}: IoU {figure_text(pair.iou)}", fontsize=9, parse_math=False)
    return figure


def picture_grid(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(12, 12.8 / columns * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()
    return figure, grid


def show_picture(axes: Axes, pixels: np.ndarray, title: str) -> None:
    axes.imshow(pixels)
    axes.set_title(title, fontsize=9, parse_math=False)


def _show_mask(
    axes: Axes, illustration: TileIllustration, ranks: np.ndarray, threshold: float, name: str
) -> None:
    mask = ranks >= threshold
    inside = precision(mask, illustration.truth, 1 - float(mask.mean()))
    show_picture(axes, illustration.pixels, f"{name}: precision {inside:.2f}")
    draw_outline(axes, illustration.truth, ANNOTATION_COLOUR)
    draw_outline(axes, mask, MASK_COLOUR)
