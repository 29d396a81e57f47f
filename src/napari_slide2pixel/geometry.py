"""The one frame: level-0 pixels, (x, y), from the top-left corner of the scan's first pixel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, of shape (height, width, 3)."""

Mask = NDArray[np.bool_]
"""Of shape (height, width)."""


class Box(NamedTuple):
    """A rectangle of slide pixels."""

    x: int
    y: int
    width: int
    height: int

    def meets(self, other: "Box") -> bool:
        return (
            -self.width < self.x - other.x < other.width
            and -self.height < self.y - other.y < other.height
        )


class Tile(NamedTuple):
    """A square of slide pixels that the model sees at once."""

    x: int
    y: int
    size: int

    @property
    def box(self) -> Box:
        return Box(self.x, self.y, self.size, self.size)


def ceil_div(length: int, step: int) -> int:
    """Return how many steps cover a length."""
    return -(-length // step)
