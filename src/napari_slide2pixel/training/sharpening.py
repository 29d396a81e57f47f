"""Sharpening matched filters by logistic regression, for a lesion that is close to healthy tissue.

A matched filter heeds all of the background alike. A regression heeds what could be mistaken for
the lesion. Its examples are the blocks of each slide's highest windows, under the slide's label,
and a sample of healthy blocks.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import avg_pool2d, softplus

from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.models.windows import LEAST_OF_A_BLOCK, block_places
from napari_slide2pixel.training.blocks import (
    MARKED_LESION,
    Filters,
    Known,
    SlideBlocks,
    known_weights,
    pieces,
)

_ORDINARY_BLOCKS = 8192
_HIGHEST_WINDOWS = 0.5  # what those of healthy slides count for, beside the ordinary blocks
_WINDOW, _MOST_BLOCKS = 3, 48
_TEMPERATURE = 0.5  # a window counts less by a factor of e for each such step below the highest
_CLEAR_FROM = 3  # in a window, the blocks that score less are mostly not the lesion
_PENALTY, _NUISANCE, _STEPS = 0.01, 0.6, 25


@dataclass(frozen=True)
class Examples:
    """Blocks, as (blocks, channels), and what each counts for, as (blocks, fits, candidates)."""

    blocks: torch.Tensor
    weights: torch.Tensor

    @classmethod
    def joined(cls, parts: Iterable["Examples"]) -> "Examples":
        blocks, weights = zip(*((each.blocks, each.weights) for each in parts), strict=True)
        return cls(torch.cat(blocks), torch.cat(weights))

    def times(self, factor: torch.Tensor | float) -> "Examples":
        return Examples(self.blocks, self.weights * factor)

    def normalised(self) -> "Examples":
        """Return them with weights that add up to 1 for each fit and candidate."""
        return self.times(1 / self.weights.sum(0).clamp(min=1e-30))


class ExampleFinder:
    """Takes examples of the lesion and of healthy tissue from the slides."""

    def __init__(self, slides: SlideBlocks, known: Known) -> None:
        self._slides, self._known = slides, known
        each, found = max(1, _ORDINARY_BLOCKS // int(slides.counts[0, -1])), []
        for _, part, blocks in slides.stream("Sampling healthy tissue", label=0):
            own = blocks[sample_rows(len(blocks), each)].float()
            counts = slides.trains[part] / slides.counts[0] / len(own)
            found.append(Examples(own, counts[:, None].expand(len(own), -1, 1)))
        self._ordinary = Examples.joined(found)

    def find(self, filters: Filters) -> tuple[Examples, Examples]:
        """Return those of the lesion and the healthy ones, as these scorers see the slides."""
        ordinary = self._ordinary.times(torch.ones_like(filters.biases))
        healthy = Examples.joined([ordinary, self._highest(filters, 0).times(_HIGHEST_WINDOWS)])
        mean = ordinary.blocks.mean(0)
        return (
            _with_known(self._highest(filters, 1), self._known.lesion, mean, MARKED_LESION),
            _with_known(healthy, self._known.healthy, mean, self._known.most_healthy),
        )

    def _highest(self, filters: Filters, label: int) -> Examples:
        slides, found = self._slides, []
        for index, shares, means in slides.tiles("Sharpening the scorer", label):
            blocks = torch.from_numpy(means).flatten(0, 1)
            scores = torch.cat([filters.scores(piece) for piece in pieces(blocks)])
            counts = slides.trains[slides.part_of[index]] / slides.counts[label]
            own = _highest_windows(shares, means, slides.bags.places[index], scores)
            found.append(own.times(counts[:, None]))
        return Examples.joined(found)


def _with_known(
    examples: Examples,
    known: Sequence[tuple[int | None, Features]],
    mean: torch.Tensor,
    most: float,
) -> Examples:
    """Return examples of which the known blocks make up a share, of `most` at the most."""
    if not known:
        return examples
    blocks = mean + torch.cat([torch.from_numpy(own) for _, own in known])
    _, fits, candidates = examples.weights.shape
    weights = most * torch.stack([known_weights(known, fit) for fit in range(fits)], 1)[..., None]
    rest = examples.normalised().times(1 - weights.sum(0))
    return Examples.joined([rest, Examples(blocks, weights.expand(-1, -1, candidates))])


def _highest_windows(
    shares: Features, means: Features, places: NDArray[np.integer], scores: torch.Tensor
) -> Examples:
    """Return the blocks of a slide's highest windows, with weights that add up to 1.

    `scores` are the blocks', as (blocks, fits, candidates).
    """
    ys, xs = (torch.from_numpy(each.ravel()) for each in block_places(places))
    is_tissue = torch.from_numpy(shares.ravel() >= min(LEAST_OF_A_BLOCK, shares.max()))
    columns = scores.flatten(1).T * is_tissue

    def pooled(values: torch.Tensor) -> torch.Tensor:
        planes = torch.zeros(len(values), int(ys.max()) + 1, int(xs.max()) + 1)
        planes[:, ys, xs] = values
        return avg_pool2d(planes, _WINDOW, 1, _WINDOW // 2)[:, ys, xs]

    windows = torch.where(is_tissue, pooled(columns) / _TEMPERATURE, -torch.inf).softmax(1)
    weights = pooled(windows) * torch.sigmoid(2 * (columns - _CLEAR_FROM)) * is_tissue
    weights /= weights.sum(1, keepdim=True) + 1e-30
    taken = weights.amax(0).topk(min(_MOST_BLOCKS, len(ys))).indices
    weights = weights[:, taken] / (weights[:, taken].sum(1, keepdim=True) + 1e-30)
    blocks = torch.from_numpy(means.reshape(len(ys), -1))[taken].float()
    return Examples(blocks, weights.T.unflatten(1, scores.shape[1:]))


class Regression:
    """Class-balanced logistic regressions, one for each fit and candidate, solved together.

    Args:
        floor: Each channel's variance.
        nuisance: (fits, channels, channels): the second moment of what should not move a score.
        roots: For each fit, the Cholesky factor of a background. Whitened by it, a search needs a
            few steps where it would need thousands.
    """

    def __init__(self, floor: torch.Tensor, nuisance: torch.Tensor, roots: torch.Tensor) -> None:
        self._penalty = _PENALTY * (floor.diag() + _NUISANCE * nuisance)
        self._whitening = torch.linalg.solve_triangular(roots, torch.eye(len(floor)), upper=False)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def weights(self, lesion: Examples, healthy: Examples) -> torch.Tensor:
        """Return (fits, candidates, channels)."""
        blocks = torch.cat([lesion.blocks, healthy.blocks]).sub_(healthy.blocks.mean(0))
        signs = torch.cat([-torch.ones(len(lesion.blocks)), torch.ones(len(healthy.blocks))])
        counts = torch.cat([lesion.normalised().weights, healthy.normalised().weights])
        white = torch.zeros(*counts.shape[1:], blocks.shape[1], requires_grad=True)
        biases = torch.zeros(counts.shape[1:], requires_grad=True)
        search = torch.optim.LBFGS(
            [white, biases], max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> torch.Tensor:
            search.zero_grad()
            weights = white @ self._whitening
            logits = torch.tensordot(blocks, weights, ([1], [2])) + biases
            misfit = (counts * softplus(signs[:, None, None] * logits)).sum()
            total: torch.Tensor = misfit + (weights @ self._penalty * weights).sum()
            total.backward()
            return total

        search.step(loss)
        return torch.matmul(white.detach(), self._whitening)
