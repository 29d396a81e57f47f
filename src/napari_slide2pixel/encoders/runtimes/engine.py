"""The interface of the runtimes that turn tiles into features."""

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
    """A runtime that turns batches of tiles into features, such as ONNX Runtime or torch.

    Attributes:
        batch_size: How many tiles to pass in one call.
        workers: How many threads should call it at once. Each reads its own batch first.
    """

    batch_size: int
    workers: int

    def features(self, tiles: Sequence[Pixels]) -> Features: ...


def give_memory_back() -> None:
    """Return freed memory to the system between large steps. glibc would otherwise keep it."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def available_cores() -> int:
    """Return how many cores this process may use, heeding a container's or cluster job's limit."""
    return min(int(joblib.cpu_count()), _MOST_WORKERS)
