"""A slide's cells, held tile by tile, and the windows that pool them across the tiles' borders."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_slide2pixel.geometry import Mask, Tile

CellValues = NDArray[np.float32]
"""Of shape (tiles, rows, columns)."""
TileIndices = NDArray[np.intp]
"""Places in a slide's list of tiles."""

BLOCKS = 4
"""Training sees a tile as so many blocks a side, each the mean of its examined cells."""
LEAST_OF_A_BLOCK = 0.4
"""The examined share from which a block, or a square of them, stands for tissue."""
_PAIRS = np.eye(BLOCKS - 1, BLOCKS, dtype=np.float32) + np.eye(BLOCKS - 1, BLOCKS, 1, np.float32)
SQUARES = np.kron(_PAIRS, _PAIRS)
"""(squares, blocks): 1 where a block is in one of a tile's squares of 2 x 2 blocks."""
_LEAST_EXAMINED_SHARE, _ENOUGH_CELLS = 0.6, 220
_TILES_AT_ONCE = 256


def block_places(tiles: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the row and the column of each block, as (tiles, blocks), counted from the first.

    `tiles` are given as (column, row) of their grid.
    """
    down, across = np.divmod(np.arange(BLOCKS**2), BLOCKS)
    corners = (tiles - tiles.min(axis=0)) * BLOCKS
    return corners[:, 1, None] + down, corners[:, 0, None] + across


def window_of(blocks: int, cells: int) -> int:
    """Return the window, in cells, that stands for a square of blocks on a tile of `cells` a side.

    It is a little wider: it slides cell by cell, and would otherwise find higher peaks than
    training saw.
    """
    return 2 * round((cells / BLOCKS * (blocks + 3 / 8) - 1) / 2) + 1


def fewest_cells(window: int) -> float:
    """Return the count to which a window with fewer examined cells is made up by healthy ones.

    A few cells at a tissue's edge then cannot set the slide's score, while a fragment still can.
    """
    return min(_LEAST_EXAMINED_SHARE * window**2, _ENOUGH_CELLS)


class CellGrid:
    """The tiles of one grid, and which of their cells are examined.

    Memory follows the tissue and not the slide, as no array spans the glass between tiles.
    """

    def __init__(self, tiles: Sequence[Tile], examined: Mask) -> None:
        self.tiles, self.examined, self.side = tiles, examined, examined.shape[-1]
        corners = np.array(tiles)[:, 1::-1]
        self.places: NDArray[np.intp] = (corners - corners.min(axis=0)) // tiles[0].size + 1
        """Each tile's (row, column) in `lookup`."""
        self.lookup = np.full(self.places.max(axis=0) + 2, -1, np.intp)
        """The index of the tile at each place, or -1. An empty border runs around it."""
        self.lookup[*self.places.T] = self.all = np.arange(len(tiles))

    def neighbours(self, indices: TileIndices) -> TileIndices:
        """Return the tiles, with all that touch them."""
        around = np.unique(self._three_by_three(indices))
        return around[around >= 0]

    def highest_around(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return for each tile the highest of its own value and its neighbours'."""
        around = np.append(values, -np.inf)[self._three_by_three(self.all)]
        return np.asarray(around.max(axis=(1, 2)))

    def widened(
        self, values: NDArray[np.generic], indices: TileIndices, margin: int
    ) -> NDArray[np.float32]:
        """Return some tiles' values with a margin from their neighbours, or else of zeros."""
        around, side = self._three_by_three(indices), self.side
        wide = np.zeros((len(indices), side + 2 * margin, side + 2 * margin), np.float32)
        sources = (slice(side - margin, side), slice(side), slice(margin))
        targets = (slice(margin), slice(margin, margin + side), slice(margin + side, None))
        for down, across in np.ndindex(3, 3):
            others = around[:, down, across]
            part = values[others[others >= 0], sources[down], sources[across]]
            wide[others >= 0, targets[down], targets[across]] = part
        return wide

    def sums(self, values: NDArray[np.generic], indices: TileIndices, window: int) -> CellValues:
        """Return the sum over the window centred on each cell of some tiles."""
        margin, inner = window // 2, slice(window // 2, window // 2 + self.side)
        sums = np.empty((len(indices), self.side, self.side), np.float32)
        for part in in_parts(len(indices)):
            wide = self.widened(values, indices[part], margin)
            means = ndimage.uniform_filter(wide, (1, window, window), mode="constant")
            sums[part] = means[:, inner, inner] * window**2
        return sums

    def windows(
        self, logits: CellValues, window: int, healthy: float, indices: TileIndices | None = None
    ) -> CellValues:
        """Return the mean logit of the examined cells around each examined cell; else -inf."""
        indices = self.all if indices is None else indices
        excess = self.sums(np.where(self.examined, logits - healthy, 0), indices, window)
        counts = self.divisors(indices, window)
        return np.where(self.examined[indices], excess / counts + healthy, np.float32(-np.inf))

    def divisors(self, indices: TileIndices, window: int) -> CellValues:
        """Return how many cells each window of some tiles is the mean of."""
        return np.maximum(self.sums(self.examined, indices, window), fewest_cells(window))

    def _three_by_three(self, indices: TileIndices) -> NDArray[np.intp]:
        (rows, columns), steps = self.places[indices].T, np.arange(-1, 2)
        around = rows[:, None, None] + steps[:, None], columns[:, None, None] + steps
        return np.asarray(self.lookup[around])


def in_parts(count: int) -> Iterator[slice]:
    """Yield slices that are few enough tiles to work on at once."""
    return (slice(start, start + _TILES_AT_ONCE) for start in range(0, count, _TILES_AT_ONCE))
