"""One slide's tile scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.tissue.grid import Coverage


@dataclass(frozen=True, eq=False)
class Scores:
    grid: Sequence[Tile]
    logits: NDArray[np.float64]
    """These still order the tiles whose scores round to 1."""
    exact: NDArray[np.bool_]
    coverage: Coverage

    @cached_property
    def tiles(self) -> pd.DataFrame:
        """Columns x, y, size, score and exact, row by row of the grid."""
        return pd.DataFrame(self.grid).assign(score=expit(self.logits), exact=self.exact)

    @property
    def slide_logit(self) -> float:
        return float(self.logits.max())

    @property
    def slide_score(self) -> float:
        """The highest tile score (eq. 1)."""
        return float(expit(self.slide_logit))

    def top(self, count: int) -> list[Tile]:
        return [self.grid[index] for index in np.argsort(-self.logits, kind="stable")[:count]]
