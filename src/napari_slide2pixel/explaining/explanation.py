"""A tile's maps, as ranks. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Mask, Tile

KINDS = ("abs", "mean", "var", "evidence")
STEADY = "steady"
"""A fifth map, made only on request: it takes three times as long as the other four."""
DEFAULT_KIND = "abs"
DEFAULT_THRESHOLD = 0.9

SHRINK = 8

Ranks = NDArray[np.float32]
Value = TypeVar("Value", bound=np.generic)


@dataclass(frozen=True, eq=False)
class Explanation:
    """One tile's score, and the maps that rank its pixels by how much they matter.

    Attributes:
        tile: Where the tile lies on the slide.
        score: The tile's score, from 0 to 1. Show it beside any map, because every tile has hot
            spots, healthy ones too.
        maps: Each map's ranks, under the map's name.
        cells: A cell model's cell map: the smoothed logit of each 16 px cell, as (rows, columns).
            It has one scale on all tiles and slides: above 0 speaks for the lesion, below 0
            against it. It is NaN on glass and pen, and None for a model that scores whole tiles.
        previews: Where the maps are on disk, small copies of them that are quick to read.
    """

    tile: Tile
    score: float
    maps: Mapping[str, Ranks]
    cells: NDArray[np.float32] | None = None
    previews: Mapping[str, Ranks] | None = None

    def ranks(self, kind: str = DEFAULT_KIND) -> Ranks:
        """Return one map: for each pixel, the share of the tile's pixels that matter less.

        Args:
            kind: The map: `abs`, `mean`, `var`, `evidence`, or `steady` if that was computed.

        Returns:
            float32 ranks in [0, 1), of shape (L, L), where L is the model's tile size.

        Raises:
            Slide2PixelError: The explanation has no such map.
        """
        if kind not in self.maps:
            raise Slide2PixelError(f"{kind!r} is not a map. Choose {', '.join(self.maps)}.")
        return self.maps[kind]

    def mask(self, threshold: float = DEFAULT_THRESHOLD, kind: str = DEFAULT_KIND) -> Mask:
        """Return the pixels whose rank is at least the threshold (eq. 6).

        Args:
            threshold: A rank from 0 to 1. At 0.9 the mask holds a tenth of the tile.
            kind: The map, as for `ranks`.

        Returns:
            A boolean array of shape (L, L), where L is the model's tile size.

        Raises:
            Slide2PixelError: The threshold is out of range, or there is no such map.
        """
        if not 0 <= threshold <= 1:
            raise Slide2PixelError(f"The threshold {threshold} is not between 0 and 1.")
        return self.ranks(kind) >= threshold


def previewed(values: NDArray[Value]) -> NDArray[Value]:
    """Return the middle pixel of each square of `SHRINK` pixels a side."""
    count = max(1, len(values) // SHRINK)
    middles = (2 * np.arange(count) + 1) * len(values) // (2 * count)
    return values[np.ix_(middles, middles)]


def percentile_ranks(values: NDArray[np.floating]) -> Ranks:
    """Return the share of the values that are strictly smaller than each (eq. 5)."""
    order = np.argsort(values, axis=None)
    ordered = values.ravel()[order]
    smaller = np.arange(values.size, dtype=np.float32)
    smaller[1:][ordered[1:] == ordered[:-1]] = 0
    ranks = np.empty(values.size, np.float32)
    ranks[order] = np.maximum.accumulate(smaller) / values.size
    ranks.flags.writeable = False
    return ranks.reshape(values.shape)
