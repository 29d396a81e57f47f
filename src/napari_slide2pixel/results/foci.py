"""The foci that a cell model outlines on a slide."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import Colour, Region
from napari_slide2pixel.geometry import Tile


@dataclass(frozen=True, eq=False)
class Focus:
    """One connected region in which the lesion is suspected.

    Attributes:
        outline: Its shapely polygon, in level-0 pixels of the whole scan.
        mm2: Its area in mm².
        peak: The cell at the centre of its best window. A dismissal names the focus by it.
        tile_logits: For each tile on or beside it, the best logit of a window that sees it.
    """

    outline: BaseGeometry
    mm2: float
    peak: Tile
    tile_logits: Mapping[Tile, float]

    @property
    def logit(self) -> float:
        """The logit of its best window."""
        return max(self.tile_logits.values())

    @property
    def score(self) -> float:
        """The score of its best window, from 0.5 to 1."""
        return float(expit(self.logit))

    @property
    def peak_tile(self) -> Tile:
        """The tile that holds its best window."""
        return max(self.tile_logits, key=self.tile_logits.__getitem__)

    def region(self, lesion: str, colour: Colour, *, is_unfamiliar: bool = False) -> Region:
        """Return it as an annotation, with its measurements for QuPath.

        Args:
            lesion: The name of its class.
            colour: The class's red, green and blue, from 0 to 255.
            is_unfamiliar: Whether it is unlike anything in training.
        """
        measurements = {"score": self.score, "area mm2": self.mm2}
        if is_unfamiliar:
            measurements["unlike training"] = 1
        properties = {
            "objectType": "annotation",
            "name": "outlined by a model",
            "measurements": measurements,
        }
        return Region(self.outline, lesion, colour, {"properties": properties})


@dataclass(frozen=True, eq=False)
class Foci:
    """All foci of a slide, and what is left of its tiles' scores without them.

    Attributes:
        found: The foci, the highest score first.
        background: Each tile's best logit among the windows that see no focus.
        examined_mm2: The area of the tissue that was examined.
    """

    found: Sequence[Focus]
    background: NDArray[np.float64]
    examined_mm2: float

    def without(self, peaks: Collection[Tile]) -> "Foci":
        """Return the foci but for some.

        Args:
            peaks: The peaks of those to leave out.
        """
        kept = [focus for focus in self.found if focus.peak not in peaks]
        return Foci(kept, self.background, self.examined_mm2)

    def tile_logits(self, grid: Sequence[Tile]) -> NDArray[np.float64]:
        """Return each tile's logit, from the background and these foci alone.

        Args:
            grid: The slide's tiles, in the order of `background`.
        """
        logits, index = self.background.copy(), {tile: n for n, tile in enumerate(grid)}
        for focus in self.found:
            for tile, logit in focus.tile_logits.items():
                logits[index[tile]] = max(logits[index[tile]], logit)
        return logits

    def as_arrays(self, grid: Sequence[Tile]) -> dict[str, NDArray[np.float64]]:
        """Return all but the outlines as arrays, for storing.

        Args:
            grid: The slide's tiles, in the order of `background`.
        """
        index = {tile: n for n, tile in enumerate(grid)}
        rows = [
            (number, index[tile], logit)
            for number, focus in enumerate(self.found)
            for tile, logit in focus.tile_logits.items()
        ]
        return {
            "foci": np.array([(*each.peak, each.mm2) for each in self.found]).reshape(-1, 4),
            "focus_tiles": np.array(rows).reshape(-1, 3),
            "background": self.background,
            "examined_mm2": np.array(self.examined_mm2),
        }

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, NDArray[np.float64]],
        outlines: Sequence[BaseGeometry],
        grid: Sequence[Tile],
    ) -> "Foci":
        """Return stored foci. Raises ValueError if the outlines are not theirs.

        Args:
            arrays: What `as_arrays` gave.
            outlines: Each focus's outline, in their order.
            grid: The slide's tiles.
        """
        tile_logits: list[dict[Tile, float]] = [{} for _ in outlines]
        stored = arrays["foci"].tolist()
        if len(stored) != len(outlines):
            raise ValueError("the outlines were changed")
        for number, index, logit in arrays["focus_tiles"].tolist():
            tile_logits[int(number)][grid[int(index)]] = logit
        found = [
            Focus(outline, mm2, Tile(int(x), int(y), int(size)), own)
            for outline, (x, y, size, mm2), own in zip(outlines, stored, tile_logits, strict=True)
        ]
        return cls(found, arrays["background"], float(arrays["examined_mm2"]))
