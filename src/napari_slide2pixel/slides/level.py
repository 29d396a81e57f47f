"""One resolution of a slide, read block by block through a cache that all slides share."""

import itertools
import threading
from abc import ABC, abstractmethod

import numpy as np
from cachetools import LRUCache
from PIL import Image

from napari_slide2pixel.geometry import Pixels, ceil_div

WHITE = 255
BLOCK = 512
CACHE_BYTES = 192 * 2**20

_cache: LRUCache[tuple[int, int, int], Pixels] = LRUCache(CACHE_BYTES, lambda block: block.nbytes)
_cache_lock = threading.Lock()
_level_ids = itertools.count()


class Level(ABC):
    """A backend says how to decode one block; any region is put together from blocks."""

    def __init__(self, width: int, height: int, block_width: int, block_height: int) -> None:
        self.width, self.height = width, height
        self.block_width, self.block_height = block_width, block_height
        self._id = next(_level_ids)

    @abstractmethod
    def decode(self, column: int, row: int) -> Pixels:
        """Return a block, at least as far as it lies inside the level."""

    def read(self, x: int, y: int, width: int, height: int) -> Pixels:
        """Return a region in this level's own pixels. What lies outside the level is white."""
        pixels = np.full((height, width, 3), WHITE, np.uint8)
        rows = _spans(y, height, self.height, self.block_height)
        columns = _spans(x, width, self.width, self.block_width)
        for (row, from_y, to_y), (column, from_x, to_x) in itertools.product(rows, columns):
            pixels[to_y, to_x] = self._block(column, row)[from_y, from_x]
        return pixels

    def _block(self, column: int, row: int) -> Pixels:
        key = (self._id, column, row)
        with _cache_lock:
            block = _cache.get(key)
        if block is None:
            block = self.decode(column, row)
            if block.nbytes <= CACHE_BYTES:
                with _cache_lock:
                    _cache[key] = block
        return block


class ReducedLevel(Level):
    """A level that the file lacks, averaged from a finer one when it is first looked at."""

    def __init__(self, finer: Level, factor: int, *, keep: bool) -> None:
        # Blocks follow the finer level's shape, so that a strip is decoded only once.
        block_width = max(BLOCK // 2, ceil_div(finer.block_width, factor))
        block_height = max(1, (BLOCK // 2) ** 2 // block_width)
        super().__init__(
            ceil_div(finer.width, factor), ceil_div(finer.height, factor), block_width, block_height
        )
        self._finer, self._factor = finer, factor
        self._kept: dict[tuple[int, int], Pixels] | None = {} if keep else None

    def decode(self, column: int, row: int) -> Pixels:
        if self._kept and (column, row) in self._kept:
            return self._kept[column, row]
        width, height = self.block_width * self._factor, self.block_height * self._factor
        x, y = column * width, row * height
        pixels = self._finer.read(
            x, y, min(width, self._finer.width - x), min(height, self._finer.height - y)
        )
        block = np.asarray(Image.fromarray(pixels).reduce(self._factor))
        if self._kept is not None:
            self._kept[column, row] = block
        return block


def _spans(start: int, length: int, limit: int, block: int) -> list[tuple[int, slice, slice]]:
    """Return, along one axis, each block's index, the part of it needed, and where that goes."""
    first, last = max(start, 0), min(start + length, limit)
    spans = []
    for index in range(first // block, ceil_div(last, block)) if first < last else ():
        origin = index * block
        low, high = max(first, origin), min(last, origin + block)
        spans.append((index, slice(low - origin, high - origin), slice(low - start, high - start)))
    return spans
