"""The one frame: level-0 pixels, (x, y), from the top-left corner of the scan's first pixel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, of shape (height, width, 3)."""

Mask = NDArray[np.bool_]
"""Of shape (height, width)."""


class Box(NamedTuple):
    """A rectangle on a slide, in level-0 pixels.

    Attributes:
        x: The left edge.
        y: The top edge.
        width: The extent along x.
        height: The extent along y.
    """

    x: int
    y: int
    width: int
    height: int

    def meets(self, other: "Box") -> bool:
        """Tell whether two boxes share at least one pixel.

        Args:
            other: The second box.
        """
        return (
            -self.width < self.x - other.x < other.width
            and -self.height < self.y - other.y < other.height
        )


class Tile(NamedTuple):
    """A square on a slide that the model sees at once, in level-0 pixels.

    Attributes:
        x: The left edge.
        y: The top edge.
        size: The length of a side. It differs from the model's tile size where the slide is
            resampled to the model's pixel size.
    """

    x: int
    y: int
    size: int

    @property
    def box(self) -> Box:
        """The same square, as a `Box`."""
        return Box(self.x, self.y, self.size, self.size)


def ceil_div(length: int, step: int) -> int:
    """Return how many steps cover a length."""
    return -(-length // step)
