"""What turns tiles into features."""

import ctypes
import gc
import platform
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


def give_memory_back() -> None:
    """After one large step and before another. glibc keeps what threads have freed."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def available_cores() -> int:
    """A container or a cluster job may use far fewer than the machine has."""
    return min(int(joblib.cpu_count()), _MOST_WORKERS)
