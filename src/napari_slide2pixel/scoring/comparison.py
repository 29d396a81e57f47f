"""Scoring a slide by how far its tissue lies from that of control slides, with no model.

Tissue is judged in squares of 3 x 3 blocks, by the Mahalanobis distance of their mean features. A
control is always left out of the reference that it is judged by.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.geometry import Mask, ceil_div
from napari_slide2pixel.models.card import Pooling
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.models.windows import BLOCKS, CellGrid, window_of
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.calls import UNLIKE_CONTROLS
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.scoring.inspection import Inspection
from napari_slide2pixel.scoring.outlining import Outliner
from napari_slide2pixel.scoring.readouts import block_features, split_blocks
from napari_slide2pixel.tissue.plan import SlidePlan

RECIPE = 1  # raise it when the same controls give other scores
_SQUARE, _LEAST_FILLED = 3, 0.6
_SHRINKAGE, _KEPT_SQUARES, _AT_ONCE = 0.3, 16_384, 4096
# The cut-off clears the usual control by a fifth, and narrowly clears three controls in four.
_ABOVE_THE_MEDIAN, _ABOVE_THE_QUARTILE = 1.2, 1.02
_TYPICAL_LOGIT = float(logit(0.005))


def pooling_for(cells: int) -> Pooling:
    """Return how a comparison on tiles of `cells` a side is outlined."""
    return Pooling(cells=cells, window=window_of(2, cells), healthy_logit=_TYPICAL_LOGIT)


class SlideSquares:
    """The square around each examined block of one slide, also across the tiles' borders."""

    def __init__(self, plan: SlidePlan, encoder: Encoder, watcher: Watcher) -> None:
        readout = block_features(plan, encoder)
        rows = TileFeatures(plan.slide, plan.grid, encoder, watcher, None, readout).of()
        shares, self._means = split_blocks(rows)
        self.is_examined: Mask = shares.reshape(-1, BLOCKS, BLOCKS) > 0
        grid = CellGrid(plan.grid, self.is_examined)
        numbers = np.arange(shares.size).reshape(self.is_examined.shape)

        def around(values: NDArray[np.generic]) -> Features:
            wide = grid.widened(values, grid.all, _SQUARE // 2)
            squares = np.lib.stride_tricks.sliding_window_view(wide, (_SQUARE,) * 2, (1, 2))
            return np.asarray(squares[self.is_examined].reshape(-1, _SQUARE**2))

        self._members, self._weights = (
            around(numbers).astype(int),
            around(shares.reshape(numbers.shape)),
        )
        self._filled = self._weights.mean(axis=1)

    def distances(self, reference: "_Gaussian") -> Features:
        """Return each square's distance, lowered for the glass in it, which looks odd by itself."""
        parts = self._features(np.arange(len(self._members)))
        distances = np.concatenate([reference.distances(part) for part in parts])
        return np.asarray(distances * self._filled / self._filled.max())

    def sample(self, size: int, odd: Mask | None = None) -> torch.Tensor:
        """Return the features of some full squares, which share no block with the odd ones."""
        usable = self._filled >= min(_LEAST_FILLED, self._filled.max())
        if odd is not None:
            blocks = np.where(self._weights > 0, self._members, -1)
            usable &= ~np.isin(blocks, np.setdiff1d(blocks[odd], -1)).any(axis=1)
        rows = np.flatnonzero(usable)
        parts = self._features(rows[sample_rows(len(rows), size)])
        return torch.cat([torch.empty(0, self._means.shape[2]), *parts]).half()

    def _features(self, rows: NDArray[np.intp]) -> Iterator[torch.Tensor]:
        means = torch.from_numpy(self._means)
        for start in range(0, len(rows), _AT_ONCE):
            own = rows[start : start + _AT_ONCE]
            members, weights = (
                torch.from_numpy(self._members[own]),
                torch.from_numpy(self._weights[own]),
            )
            total = torch.zeros(len(own), means.shape[2])
            for blocks, shares in zip(members.T, weights.T, strict=True):
                total.addcmul_(shares[:, None], means[blocks // BLOCKS**2, blocks % BLOCKS**2])
            yield total / weights.sum(1, keepdim=True)


class _Gaussian:
    """The mean and the shrunk covariance of the controls' squares, without one control."""

    def __init__(self, samples: Mapping[str, torch.Tensor], left_out: str) -> None:
        squares = torch.cat([own for name, own in samples.items() if name != left_out]).float()
        self._mean, spread = squares.mean(0), squares.std(0, correction=0)
        spread += 0.05 * spread.mean() + 1e-6  # some channels are never active
        standard, identity = (squares - self._mean) / spread, torch.eye(len(spread))
        covariance = standard.T @ standard / len(standard) + _SHRINKAGE * identity
        root = torch.linalg.cholesky(covariance, upper=True)
        self._whitening = (
            torch.linalg.solve_triangular(root, identity, upper=True) / spread[:, None]
        )

    def distances(self, squares: torch.Tensor) -> Features:
        return np.asarray(((squares - self._mean) @ self._whitening).norm(dim=1))


@dataclass(frozen=True, eq=False)
class Reference:
    """What one cohort's controls look like.

    Attributes:
        samples: The features of some squares of each control, under its content hash.
        typical: The distance of a control's usual square from the other controls.
        cut_off: The distance that gets a score of 0.5.
    """

    samples: Mapping[str, torch.Tensor]
    typical: float
    cut_off: float

    @classmethod
    def of(cls, controls: Mapping[str, Callable[[], SlideSquares]]) -> "Reference":
        """Take a way to read each control. What is odd in one stays out of the reference."""
        size = ceil_div(_KEPT_SQUARES, len(controls))

        def judged(samples: dict[str, torch.Tensor]) -> tuple["Reference", dict[str, Features]]:
            found = {n: read().distances(_Gaussian(samples, n)) for n, read in controls.items()}
            tops = [own.max() for own in found.values()]
            typical = np.median([np.median(own) for own in found.values()])
            quartile = np.quantile(tops, 0.75, method="lower")
            cut_off = max(_ABOVE_THE_MEDIAN * np.median(tops), _ABOVE_THE_QUARTILE * quartile, 1e-3)
            return cls(samples, float(typical), float(cut_off)), found

        first, found = judged({name: read().sample(size) for name, read in controls.items()})
        cleaned = {
            name: controls[name]().sample(size, own >= first.cut_off)
            for name, own in found.items()
            if own.max() >= first.cut_off
        }
        return judged({**first.samples, **cleaned})[0] if cleaned else first

    def save(self, path: Path) -> None:
        arrays = {name: own.numpy() for name, own in self.samples.items()}
        with atomic(path) as draft:
            np.savez(draft, allow_pickle=False, levels=[self.typical, self.cut_off], **arrays)

    @classmethod
    def load(cls, path: Path) -> "Reference":
        with path.open("rb") as file, np.load(file) as stored:
            samples = {name: torch.from_numpy(stored[name]) for name in stored if name != "levels"}
            return cls(samples, *stored["levels"].tolist())

    def without(self, content_hash: str) -> _Gaussian:
        return _gaussian(self, content_hash if content_hash in self.samples else "")


@lru_cache(maxsize=2)
def _gaussian(reference: Reference, left_out: str) -> _Gaussian:
    return _Gaussian(reference.samples, left_out)


def compare_slide(
    plan: SlidePlan, encoder: Encoder, reference: Reference, progress: Progress
) -> Scores:
    """Return a slide's scores and foci for being unlike the controls."""
    assert plan.tiling.cells
    inspection = Inspection(plan, encoder)
    squares = SlideSquares(plan, encoder, Watcher(progress, on_pixels=inspection.see))
    distances = squares.distances(reference.without(plan.slide.content_hash))
    heights = (distances - reference.typical) / (reference.cut_off - reference.typical)
    blocks = np.full(squares.is_examined.shape, _TYPICAL_LOGIT, np.float32)
    blocks[squares.is_examined] *= 1 - heights

    grid, side = CellGrid(plan.grid, plan.examined_cells(plan.grid)), plan.tiling.cells // BLOCKS
    cells = blocks.repeat(side, axis=1).repeat(side, axis=2)
    windows = np.where(grid.examined, cells, np.float32(-np.inf))
    foci = Outliner(plan.slide, grid, pooling_for(plan.tiling.cells)).foci(cells, windows)
    logits, exact = windows.max(axis=(1, 2)).astype(float), np.ones(len(cells), bool)
    scores = Scores(plan.grid, logits, exact, plan.coverage, lesion=UNLIKE_CONTROLS, foci=foci)
    return scores.within(inspection.coverage(progress))
