"""The tiles that hold enough tissue to be scored."""

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile, ceil_div
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import TissueMask

TILE_SIZE = 512
MIN_TISSUE = 0.8


def tissue_tiles(
    slide: Slide, tissue: TissueMask, size: int, min_tissue: float = MIN_TISSUE
) -> list[Tile]:
    """Return the grid's tiles with at least that share of tissue, row by row."""
    across = _cover(slide.width, size, tissue.step)
    down = _cover(slide.height, size, tissue.step)
    tiles = []
    for row, weights in enumerate(down):
        inside = np.flatnonzero(weights)
        shares = across @ (weights[inside] @ tissue.cells[inside])
        kept = np.flatnonzero(shares >= min_tissue - 1e-9)
        tiles += [Tile(int(column) * size, row * size, size) for column in kept]
    if not tiles:
        raise Slide2PixelError(
            f"No tissue to score was found in {slide.path}: no tile of {size} px is at least "
            f"{min_tissue:.0%} tissue. Check that it is an H&E slide and that its pixel size, "
            f"{slide.require_mpp():.3g} µm, is right."
        )
    return tiles


def _cover(length: int, size: int, step: int) -> NDArray[np.float64]:
    """Return (tiles, cells): the share of each tile's side that each cell covers."""
    tiles = np.arange(ceil_div(length, size))[:, None] * size
    cells = np.arange(ceil_div(length, step)) * step
    ends = np.minimum(np.minimum(tiles + size, cells + step), length)
    return np.asarray(np.maximum(ends - np.maximum(tiles, cells), 0) / size)
