"""Slides as bags of tile features, read one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.models.windows import BLOCKS
from napari_slide2pixel.progress import Progress

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Bags:
    """The slides of a training set, each as a bag of tile features with the slide's label.

    Attributes:
        items: For each slide, something that converts to a (tiles, features) array. It may stay on
            disk until then.
        labels: For each slide, 1 with the lesion or 0 without.
    """

    items: Sequence[ArrayLike]
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.items)

    def subset(self, indices: Indices) -> "Bags":
        return Bags([self.items[index] for index in indices], self.labels[indices])

    def with_label(self, label: int) -> "Bags":
        return self.subset(np.flatnonzero(self.labels == label))

    def stream(self, stage: str, progress: Progress) -> Iterator[torch.Tensor]:
        for done, item in enumerate(self.items):
            progress(stage, done, len(self))
            bag = np.require(np.asarray(item), np.float32, ["C", "W"])
            if bag.ndim != 2 or not bag.size or not np.isfinite(bag.sum()):
                raise Slide2PixelError(
                    f"A bag of shape {bag.shape} is not a finite (tiles, features) array."
                )
            yield torch.from_numpy(bag)


class PassedOver(NamedTuple):
    """Tiles with no features: their (column, row), and the examined share of their blocks."""

    places: NDArray[np.integer]
    shares: NDArray[np.floating]


NO_TILES = PassedOver(np.zeros((0, 2), int), np.zeros((0, BLOCKS**2)))


@dataclass(frozen=True)
class BlockBags(Bags):
    """Bags with what a cell model needs besides.

    Attributes:
        places: For each slide, its tiles as (column, row) of its grid.
        disturbances: For each slide, how the blocks of a few tiles moved when these were disturbed.
        passed_over: For each slide, the tiles that its bag does not hold, if there are any.
    """

    places: Sequence[NDArray[np.integer]]
    disturbances: Sequence[Sequence[NDArray[np.float32]]]
    passed_over: Sequence[PassedOver] = ()

    def labelled(self, indices: Indices, labels: NDArray[np.int64]) -> "BlockBags":
        """Return some of the bags, with one lesion's labels."""
        return BlockBags(
            [self.items[index] for index in indices],
            labels,
            [self.places[index] for index in indices],
            [self.disturbances[index] for index in indices],
            self.passed_over and [self.passed_over[index] for index in indices],
        )

    def rest_of(self, index: int) -> PassedOver:
        return self.passed_over[index] if self.passed_over else NO_TILES
