"""The blocks that cell scorers are fitted to, and the scorers of all folds as one matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.models.windows import LEAST_OF_A_BLOCK, SQUARES, in_parts
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.scoring.readouts import split_blocks
from napari_slide2pixel.training.bags import BlockBags, Indices

MARKED_LESION, MARKED_HEALTHY = 0.3, 0.1
"""What marked blocks count for at most: among the lesion's, and among all others. With more, a few
slides' own oddities outweigh what all the others have in common."""
_HALF_AT = 3  # so many marked slides give half of that


@dataclass(frozen=True)
class Filters:
    """Scorers whose unit is the standard deviation of healthy blocks, about their mean.

    `weights` is (fits, candidates, channels), and `biases` is (fits, candidates).
    """

    weights: torch.Tensor
    biases: torch.Tensor

    def scores(self, blocks: torch.Tensor) -> torch.Tensor:
        """Return (blocks, fits, candidates)."""
        flat = blocks @ self.weights.flatten(0, 1).T
        return flat.reshape(-1, *self.biases.shape) + self.biases


@dataclass(frozen=True)
class Known:
    """Blocks that are known to be the lesion or not, slide by slide.

    Each (blocks, channels) holds how they differ from the tissue around them. It comes with the
    part whose fit must not see it, or with None.
    """

    lesion: Sequence[tuple[int | None, Features]] = ()
    healthy: Sequence[tuple[int | None, Features]] = ()
    most_healthy: float = MARKED_HEALTHY


def known_weights(known: Sequence[tuple[int | None, Features]], fit: int) -> torch.Tensor:
    """Return what each known block counts for in a fit. The sum nears 1 as slides are added."""
    # A slide with many marked blocks counts for more, but not in proportion.
    each = [torch.full((len(own),), (part != fit) / max(1, len(own)) ** 0.5) for part, own in known]
    slides, weights = sum(bool(own.any()) for own in each), torch.cat([torch.zeros(0), *each])
    return weights / weights.sum().clamp(min=1e-30) * slides / (slides + _HALF_AT)


def known_for(
    known: Sequence[tuple[int | None, Features]], fit: int
) -> tuple[torch.Tensor, torch.Tensor]:
    blocks = [torch.from_numpy(own).float() for _, own in known]
    return torch.cat(blocks) if blocks else torch.zeros(0, 1), known_weights(known, fit)


class SlideBlocks:
    """The slides' blocks, streamed, with the fits that each slide takes part in."""

    def __init__(self, bags: BlockBags, parts: Sequence[Indices], progress: Progress) -> None:
        self.bags, self._progress = bags, progress
        self.part_of: NDArray[np.intp] = np.empty(len(bags), np.intp)
        for number, part in enumerate(parts):
            self.part_of[part] = number
        self.trains = 1 - torch.eye(len(parts), len(parts) + 1)
        """(parts, fits): 1 where a part is among a fit's training slides."""
        labels = torch.eye(2)[torch.from_numpy(bags.labels)]
        self.counts = labels.T @ self.trains[self.part_of]
        """(labels, fits): the number of training slides."""

    def tiles(self, stage: str, label: int | None) -> Iterator[tuple[int, Features, Features]]:
        """Yield each slide's index, and its blocks' shares and means, tile by tile."""
        wanted = [n for n, own in enumerate(self.bags.labels) if label in (None, own)]
        for done, index in enumerate(wanted):
            self._progress(stage, done, len(wanted))
            yield index, *split_blocks(np.asarray(self.bags.items[index]))

    def stream(
        self, stage: str, label: int | None = None, *, wide: bool = False
    ) -> Iterator[tuple[int, int, torch.Tensor]]:
        """Yield each slide's label, its part, and its blocks in half precision.

        With `wide`, the means of all squares of 2 x 2 blocks in a tile take the blocks' place.
        """
        for index, shares, means in self.tiles(stage, label):
            if wide:
                shares, means = _squares(shares, means)
            blocks = means[shares >= min(LEAST_OF_A_BLOCK, shares.max())]
            yield int(self.bags.labels[index]), self.part_of[index], torch.from_numpy(blocks)


def _squares(shares: Features, means: Features) -> tuple[Features, Features]:
    """Return the examined share and the mean of each square of 2 x 2 blocks."""
    pooled = np.empty((len(means), len(SQUARES), means.shape[2]), means.dtype)
    for part in in_parts(len(means)):
        weights = (SQUARES * shares[part, None]).astype(np.float32)
        weights /= weights.sum(-1, keepdims=True).clip(1e-6)
        pooled[part] = torch.from_numpy(weights) @ torch.from_numpy(means[part]).float()
    return (shares @ SQUARES.T / 4).astype(np.float32), pooled


def pieces(blocks: torch.Tensor) -> Iterator[torch.Tensor]:
    return (piece.float() for piece in blocks.split(4096))
