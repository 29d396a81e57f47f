"""One resolution of a slide, read block by block through a cache that all slides share."""

import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from numpy.typing import DTypeLike
from PIL import Image

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box, Pixels, ceil_div
from napari_slide2pixel.slides.colour import Samples, as_rgb, white_of

WHITE = 255
BLOCK = 512
CACHE_BYTES = 128 * 2**20
LONGEST_SIDE = 1_000_000
MOST_PIXELS = 250 * 10**9
MOST_BLOCK_BYTES = 500 * 10**6

_Key = tuple[int, int, int]
_cache: LRUCache[_Key, Pixels] = LRUCache(CACHE_BYTES, lambda block: block.nbytes)
_cache_lock = threading.Lock()
# A picture that decodes only in one piece would empty the cache, so one is held beside it.
_huge: dict[_Key, Pixels] = {}
_huge_lock = threading.Lock()
_level_ids = itertools.count()


class Level(ABC):
    """One resolution of a slide's pyramid, from which any rectangle can be read.

    A backend's subclass decodes one block, and rectangles are put together from cached blocks.
    """

    def __init__(self, width: int, height: int, block_width: int, block_height: int) -> None:
        self.width, self.height = width, height
        self.block_width, self.block_height = block_width, block_height
        self.downsample: float | None = None
        """Set only where it does not follow from the level's size."""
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
        if self.block_width * self.block_height * 3 > CACHE_BYTES // 2:
            with _huge_lock:
                if key not in _huge:
                    _huge.clear()
                    _huge[key] = self.decode(column, row)
                return _huge[key]
        with _cache_lock:
            block = _cache.get(key)
        if block is None:
            block = self.decode(column, row)
            with _cache_lock:
                _cache[key] = block
        return block


class StoredLevel(Level):
    """A level that a file holds. Pixels that cannot be decoded are an error, never white."""

    def __init__(
        self,
        path: Path,
        size: tuple[int, int],
        block: tuple[int, int],
        pixel_bytes: int,
        *,
        alpha: bool = False,
    ) -> None:
        _require_within_limits(path, size, block, pixel_bytes)
        super().__init__(*size, *block)
        self.path, self.alpha, self.white = path, alpha, float(WHITE)
        self.finer: StoredLevel | None = None
        self.order: list[int] | None = None
        """The channels that hold red, green and blue, if the file says."""

    @abstractmethod
    def samples(self, column: int, row: int) -> Samples:
        """Return a block as it is stored."""

    def is_stored(self, column: int, row: int) -> bool:
        return True

    def decode(self, column: int, row: int) -> Pixels:
        size = self.block_width, self.block_height
        if self.is_stored(column, row):
            samples = self.checked_samples(column, row)
            if self.order and samples.shape[-1] >= 3:
                samples = samples[..., [*self.order, *range(3, samples.shape[-1])]]
            return as_rgb(samples, self.white, alpha=self.alpha)
        # Left white, a block lost from an overview would hide the tissue under it.
        if self.finer and self.finer._has_pixels(under := self._under(column, row, self.finer)):
            return np.asarray(
                Image.fromarray(self.finer.read(*under)).resize(size, Image.Resampling.BOX)
            )
        return np.broadcast_to(np.uint8(WHITE), (*size[::-1], 3))

    def _under(self, column: int, row: int, finer: Level) -> Box:
        width = self.block_width * finer.width / self.width
        height = self.block_height * finer.height / self.height
        return Box(*map(round, (column * width, row * height, width, height)))

    def _has_pixels(self, box: Box) -> bool:
        rows = _spans(box.y, box.height, self.height, self.block_height)
        columns = _spans(box.x, box.width, self.width, self.block_width)
        return any(
            self.is_stored(c, r) for (r, *_), (c, *_) in itertools.product(rows, columns)
        ) or (
            self.finer is not None
            and self.finer._has_pixels(
                Box(*(round(n * self.finer.width / self.width) for n in box))
            )
        )

    def measure_white(self) -> float:
        """Return the value of full light, from blocks spread over the level."""
        count = max(1, min(8, int((2**25 / self.block_width / self.block_height) ** 0.5)))
        columns, rows = (
            set(((np.arange(count) + 0.5) * ceil_div(side, block) / count).astype(int).tolist())
            for side, block in ((self.width, self.block_width), (self.height, self.block_height))
        )
        places = [place for place in itertools.product(columns, rows) if self.is_stored(*place)]
        return max((white_of(self.checked_samples(*place)) for place in places), default=2**16 - 1)

    def checked_samples(self, column: int, row: int) -> Samples:
        x, y = column * self.block_width, row * self.block_height
        try:
            samples = self.samples(column, row)
            needed = min(self.block_height, self.height - y), min(self.block_width, self.width - x)
            if np.less(samples.shape[:2], needed).any():
                raise ValueError("they are too few")
        except MemoryError:
            raise
        except Exception as error:  # each codec has its own kinds
            raise Slide2PixelError(
                f"{self.path} is damaged: its pixels at x={x}, y={y} of the {self.width} px wide "
                f"level cannot be decoded ({error}). Copy or scan the slide again."
            ) from error
        return samples


def linked(
    levels: Sequence[StoredLevel], dtype: DTypeLike, order: list[int] | None = None
) -> list[Level]:
    """Link each level to the next finer one, and give samples of over 8 bits one scale."""
    white = WHITE if dtype == np.uint8 else levels[-1].measure_white()
    for finer, level in zip((None, *levels), levels, strict=False):
        level.white, level.finer, level.order = white, finer, order
    return list(levels)


def _require_within_limits(
    path: Path, size: tuple[int, int], block: tuple[int, int], pixel_bytes: int
) -> None:
    if min(*size, *block) < 1:
        raise Slide2PixelError(f"{path} is damaged: it holds an image with no pixels.")
    if max(size) > LONGEST_SIDE or size[0] * size[1] > MOST_PIXELS:
        raise Slide2PixelError(
            f"{path} claims {size[0]} x {size[1]} px. The limit is {LONGEST_SIDE:,} px a side and "
            f"{MOST_PIXELS // 10**9} gigapixels."
        )
    if block[0] * block[1] * max(pixel_bytes, 3) > MOST_BLOCK_BYTES:
        raise Slide2PixelError(
            f"{path} packs {block[0]} x {block[1]} px in one piece, which is past the limit of "
            f"{MOST_BLOCK_BYTES // 10**6} MB when unpacked. Save it as a tiled TIFF."
        )


def _spans(start: int, length: int, limit: int, block: int) -> list[tuple[int, slice, slice]]:
    """Return, along one axis, each block's index, the part of it needed, and where that goes."""
    first, last = max(start, 0), min(start + length, limit)
    spans = []
    for index in range(first // block, ceil_div(last, block)) if first < last else ():
        origin = index * block
        low, high = max(first, origin), min(last, origin + block)
        spans.append((index, slice(low - origin, high - origin), slice(low - start, high - start)))
    return spans
