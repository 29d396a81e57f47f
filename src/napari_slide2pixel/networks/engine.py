"""What turns tiles into features."""

from collections.abc import Sequence
from typing import Protocol

import joblib
import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.geometry import Pixels

_MOST_WORKERS = 32

Features = NDArray[np.float32]
"""Of shape (tiles, features)."""


class Engine(Protocol):
    """Is called from `workers` threads at once, each of which reads its own batch first."""

    batch_size: int
    workers: int

    def features(self, tiles: Sequence[Pixels]) -> Features: ...


def available_cores() -> int:
    """A container or a cluster job may use far fewer than the machine has."""
    return min(int(joblib.cpu_count()), _MOST_WORKERS)
