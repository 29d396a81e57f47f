"""One slide's tile scores."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.results import calls
from napari_slide2pixel.tissue.plan import Coverage

UNFAMILIAR = (
    "Unlike the training slides (another stain, organ or scanner?). Its score may mean nothing."
)


@dataclass(frozen=True, eq=False)
class Scores:
    grid: Sequence[Tile]
    logits: NDArray[np.float64]
    """These still order the tiles whose scores round to 1."""
    exact: NDArray[np.bool_]
    coverage: Coverage
    strangeness: float | None = None
    """Above 1, the slide is unlike those that the model was trained on."""

    @property
    def is_unfamiliar(self) -> bool:
        return (self.strangeness or 0) > 1

    def without(self, tiles: Collection[Tile]) -> "Scores":
        kept = np.array([tile not in tiles for tile in self.grid])
        grid = list(compress(self.grid, kept))
        return replace(self, grid=grid, logits=self.logits[kept], exact=self.exact[kept])

    @property
    def share_above_half(self) -> float:
        return calls.suspected_share(self.logits)

    @cached_property
    def tiles(self) -> pd.DataFrame:
        """Columns x, y, size, score and exact, row by row of the grid."""
        return pd.DataFrame(self.grid).assign(score=expit(self.logits), exact=self.exact)

    @property
    def slide_logit(self) -> float:
        return calls.slide_logit(self.logits)

    @property
    def slide_score(self) -> float:
        """The highest tile score (eq. 1)."""
        return float(expit(self.slide_logit))

    def top(self, count: int) -> list[Tile]:
        return [self.grid[index] for index in np.argsort(-self.logits, kind="stable")[:count]]
