"""The small levels that a file lacks, averaged from a finer one when first looked at."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from napari_slide2pixel.geometry import Pixels, ceil_div
from napari_slide2pixel.slides.level import BLOCK, Level

COARSEST_SIDE = 2048  # napari loads the coarsest level whole
_KEPT_PIXELS = 2**24


class ReducedLevel(Level):
    """A level that the file lacks, averaged from a finer one."""

    def __init__(self, finer: Level, factor: int) -> None:
        # Blocks follow the finer level's shape, so that a strip is decoded only once.
        block_width = max(BLOCK // 2, ceil_div(finer.block_width, factor))
        block_height = max(1, (BLOCK // 2) ** 2 // block_width)
        super().__init__(
            ceil_div(finer.width, factor), ceil_div(finer.height, factor), block_width, block_height
        )
        self._finer, self._factor = finer, factor
        self._kept: dict[tuple[int, int], Pixels] = {}

    def decode(self, column: int, row: int) -> Pixels:
        if (column, row) in self._kept:
            return self._kept[column, row]
        width, height = self.block_width * self._factor, self.block_height * self._factor
        x, y = column * width, row * height
        pixels = self._finer.read(
            x, y, min(width, self._finer.width - x), min(height, self._finer.height - y)
        )
        block = np.asarray(Image.fromarray(pixels).reduce(self._factor))
        if self.width * self.height <= _KEPT_PIXELS:  # dear to make and cheap to hold
            self._kept[column, row] = block
        return block


def complete_pyramid(stored: Sequence[Level]) -> tuple[list[Level], list[tuple[float, float]]]:
    """Return levels down to a small one, with their exact downsamples across and down."""
    levels = list(stored)
    width, height = stored[0].width, stored[0].height
    downsamples = [
        (level.downsample or width / level.width, level.downsample or height / level.height)
        for level in stored
    ]
    while (side := max(levels[-1].width, levels[-1].height)) > COARSEST_SIDE:
        factor = 2 if side <= 2 * COARSEST_SIDE else 4
        levels.append(ReducedLevel(levels[-1], factor))
        downsamples.append((downsamples[-1][0] * factor, downsamples[-1][1] * factor))
    return levels, downsamples
