"""Levels as dask arrays."""

from typing import Any

import dask.array as da
import numpy as np

from napari_slide2pixel.slides.level import BLOCK, Level


def lazy_array(level: Level, name: str) -> da.Array:
    """Return a level in chunks of about 512 px that end on the file's own tile edges."""
    array: da.Array = da.from_array(
        _ArrayView(level),
        chunks=(_chunk(level.block_height), _chunk(level.block_width), 3),
        name=name,
        meta=np.empty((0, 0, 0), np.uint8),
        fancy=False,
    )
    return array


def _chunk(block: int) -> int:
    return BLOCK if block > 2 * BLOCK else block * max(1, round(BLOCK / block))


class _ArrayView:
    ndim = 3
    dtype = np.dtype(np.uint8)

    def __init__(self, level: Level) -> None:
        self._level = level
        self.shape = (level.height, level.width, 3)

    def __getitem__(self, key: tuple[slice, ...]) -> Any:
        (top, bottom, down), (left, right, across) = (
            part.indices(side) for part, side in zip(key, self.shape[:2], strict=False)
        )
        pixels = self._level.read(left, top, max(right - left, 0), max(bottom - top, 0))
        return pixels[(slice(None, None, down), slice(None, None, across), *key[2:])]
