"""A slide-sized array that holds only the tiles that have been explained or segmented."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.explaining.explanation import SHRINK

Cell = tuple[int, int]
"""A tile's (row, column) in the grid."""

Paint = Callable[[NDArray[Any]], NDArray[Any]]

_COARSEST_SIDE = 512  # napari reads the coarsest level whole at every redraw


class OnDemand(Mapping[Cell, NDArray[Any]]):
    """Tiles that are fetched only when they are drawn."""

    def __init__(self, cells: Collection[Cell], fetch: Callable[[Cell], NDArray[Any]]) -> None:
        self._cells, self._fetch = cells, fetch

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells)

    def __getitem__(self, cell: Cell) -> NDArray[Any]:
        return self._fetch(cell)


class TileMosaic:
    """One level. Not dask, whose cache would go on showing the tiles of before."""

    ndim = 2

    def __init__(
        self,
        tiles: Mapping[Cell, NDArray[Any]],
        grid_shape: Cell,
        side: int,
        paint: Paint,
        empty: np.generic,
    ) -> None:
        self._tiles, self._side, self._paint, self._empty = tiles, side, paint, empty
        self.shape = (grid_shape[0] * side, grid_shape[1] * side)
        self.dtype = empty.dtype
        self.size = self.shape[0] * self.shape[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:, :], dtype)

    def __getitem__(self, key: Any) -> Any:
        parts = [part for part in (key if isinstance(key, tuple) else (key,)) if part is not ...]
        parts += [slice(None)] * (2 - len(parts))
        picked = [np.arange(length)[part] for length, part in zip(self.shape, parts, strict=True)]
        (grid_rows, rows), (grid_columns, columns) = (
            np.divmod(np.atleast_1d(indices), self._side) for indices in picked
        )
        out = np.full((len(rows), len(columns)), self._empty)
        seen_rows, seen_columns = set(grid_rows.tolist()), set(grid_columns.tolist())
        for row, column in self._tiles:
            if row in seen_rows and column in seen_columns:
                down, across = (
                    np.flatnonzero(grid_rows == row),
                    np.flatnonzero(grid_columns == column),
                )
                values = self._tiles[row, column]
                nearest = (2 * np.arange(self._side) + 1) * len(values) // (2 * self._side)
                centres = np.ix_(nearest[rows[down]], nearest[columns[across]])
                out[np.ix_(down, across)] = self._paint(values[centres])
        return out.reshape([length for indices in picked for length in np.shape(indices)])[()]


def mosaic_pyramid(
    tiles: Mapping[Cell, NDArray[Any]],
    grid_shape: Cell,
    side: int,
    paint: Paint,
    empty: np.generic,
    small: Mapping[Cell, NDArray[Any]] | None = None,
) -> list[TileMosaic]:
    """Return levels with a whole number of pixels to a tile, so that none drifts off the slide.

    `small` holds the tiles `SHRINK` times smaller, where there are too many to read in full.
    """
    sides = [side]
    while sides[-1] > 1 and (len(sides) < 2 or sides[-1] * max(grid_shape) > _COARSEST_SIDE):
        sides.append(sides[-1] // 2)
    return [
        TileMosaic(
            small if small and own * SHRINK <= side else tiles, grid_shape, own, paint, empty
        )
        for own in sides
    ]
