"""The tiles that hold enough tissue to be scored, and the tissue that they leave out."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Mask, Tile, ceil_div
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import TissueMask

TILE_SIZE = 512
MIN_TISSUE = 0.8
MOST_INK = 0.002  # a speck of pen can set the whole slide's score


@dataclass(frozen=True, eq=False)
class Coverage:
    """How much of a slide's tissue its tiles examine."""

    share: float
    partial: bool
    """Whether the user kept tissue from being scored."""
    unexamined: Mask
    step: int
    """Slide pixels along the side of one cell of `unexamined`."""


def tissue_tiles(
    slide: Slide,
    tissue: TissueMask,
    size: int,
    min_tissue: float = MIN_TISSUE,
    region: Annotations | None = None,
) -> list[Tile]:
    """Return, row by row, the grid's tiles with enough tissue and no pen that touch the region."""
    if not (tiles := grid_from(slide, tissue, Tile(0, 0, size), min_tissue)):
        reason = "free of pen marks and " if tissue.ink.any() else ""
        raise Slide2PixelError(
            f"No tissue to score was found in {slide.path}: no tile of {size} px is {reason}at "
            f"least {min_tissue:.0%} tissue. Check that it is an H&E slide and that its pixel "
            f"size, {slide.require_mpp():.3g} µm, is right."
        )
    if region is not None and not (tiles := [tile for tile in tiles if region.covers(tile.box)]):
        raise Slide2PixelError(f"The region holds no tile of tissue in {slide.path}.")
    return tiles


def grid_from(slide: Slide, tissue: TissueMask, first: Tile, min_tissue: float) -> list[Tile]:
    """Return the tiles with enough tissue and no pen, of the grid that starts with `first`."""
    x, y, size = first
    across, down = (
        _cover(slide.width, x, size, tissue.step),
        _cover(slide.height, y, size, tissue.step),
    )

    def shares(cells: Mask) -> NDArray[np.float64]:
        rows = [down.data[a:b] @ cells[down.indices[a:b]] for a, b in pairwise(down.indptr)]
        return np.asarray(np.array(rows) @ across.T)

    kept = shares(tissue.cells) >= min_tissue - 1e-9
    if tissue.ink.any():
        kept &= shares(tissue.ink) <= MOST_INK
    return [
        Tile(x + column * size, y + row * size, size) for row, column in np.argwhere(kept).tolist()
    ]


def coverage_of(tissue: TissueMask, grid: list[Tile], *, limited: bool = False) -> Coverage:
    """A cell counts as examined where its centre lies in a tile."""
    size = grid[0].size
    rows, columns = (
        (np.arange(count) * tissue.step + tissue.step // 2) // size for count in tissue.cells.shape
    )
    places = np.array(grid)[:, :2] // size
    kept = np.zeros(np.maximum((rows[-1], columns[-1]), places.max(axis=0)[::-1]) + 1, bool)
    kept[places[:, 1], places[:, 0]] = True
    unexamined = tissue.cells & ~kept[:, columns][rows]
    share = 1 - np.count_nonzero(unexamined) / np.count_nonzero(tissue.cells)
    return Coverage(float(share), limited or tissue.trimmed, unexamined, tissue.step)


def _cover(length: int, start: int, size: int, step: int) -> sparse.csr_array:
    """Return (tiles, cells): the share of each tile's side that each cell covers."""
    edges = np.union1d(np.r_[start:length:size], np.r_[0:length:step, length])
    edges = edges[edges >= start]
    shape = ceil_div(length, size), ceil_div(length, step)
    places = (edges[:-1] - start) // size, edges[:-1] // step
    return sparse.csr_array((np.diff(edges) / size, places), shape)
