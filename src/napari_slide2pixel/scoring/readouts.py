"""What is kept of the encoder's output for a tile. All its cells would take 4 MB."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.files.storage import digest
from napari_slide2pixel.geometry import Pixels, Tile
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.models.windows import BLOCKS
from napari_slide2pixel.tissue.plan import SlidePlan


@dataclass(frozen=True)
class Readout:
    """Turns the encoder's output for some tiles into a row of `width` values for each."""

    key: object
    """Sets it apart from other readouts in the cache."""
    width: int
    reduce: Callable[[Sequence[Tile], Features], Features]
    dtype: type[np.floating] = np.float32
    alter: Callable[[Tile, Pixels], Pixels] = lambda tile, pixels: pixels
    """Changes a tile before the encoder sees it."""


def pooled_features(encoder: Encoder) -> Readout:
    """Return the readout of a model that scores whole tiles: the features as they are."""
    return Readout(None, encoder.features, lambda tiles, features: features)


def block_features(plan: SlidePlan, encoder: Encoder) -> Readout:
    """Return the readout for training on cells. `split_blocks` takes its rows apart."""

    def reduce(tiles: Sequence[Tile], features: Features) -> Features:
        examined = plan.examined_cells(tiles)
        side = examined.shape[-1]
        block = np.arange(side) * BLOCKS // side
        members = (block[:, None] * BLOCKS + block).ravel() == np.arange(BLOCKS**2)[:, None]
        weights = (members & examined.reshape(len(tiles), 1, -1)).astype(np.float32)
        counts = weights.sum(-1, keepdims=True)
        cells = features.reshape(len(tiles), encoder.features, -1)
        means = _weighted(cells, weights / np.maximum(counts, 1))
        shares = counts[..., 0] * BLOCKS**2 / side**2
        return np.hstack([shares, means.reshape(len(tiles), -1)])

    width = BLOCKS**2 * (1 + encoder.features)
    examined = zlib.crc32(np.packbits(plan.examined_cells(plan.grid)).tobytes())
    return Readout(("blocks", examined), width, reduce, np.float16)


def split_blocks(rows: Features) -> tuple[Features, Features]:
    """Return each block's examined share, (tiles, blocks), and mean, (tiles, blocks, channels)."""
    return rows[:, : BLOCKS**2], rows[:, BLOCKS**2 :].reshape(len(rows), BLOCKS**2, -1)


def cell_logits(plan: SlidePlan, model: Model, *, rough: bool = False) -> Readout:
    """Return the readout for scoring cells: their logits, row by row.

    Unless it is for `rough` screening, the mean features of the examined cells follow, by which an
    unfamiliar slide is told.
    """
    assert isinstance(model.head, CellHead)
    weight, bias = model.head.weight[0].numpy(), model.head.bias[0].item()
    count = model.head.pooling.cells**2

    def reduce(tiles: Sequence[Tile], features: Features) -> Features:
        cells = features.reshape(len(tiles), len(weight), count)
        logits: Features = np.einsum("c,tcn->tn", weight, cells) + np.float32(bias)
        if rough:
            return logits
        examined = plan.examined_cells(tiles).reshape(len(tiles), 1, count).astype(np.float32)
        means = _weighted(cells, examined / examined.sum(-1, keepdims=True).clip(1))
        return np.hstack([logits, means[:, 0]])

    key = ("cells", digest(weight.tolist(), bias))
    if rough:
        return Readout(key, count, reduce, np.float16)
    return Readout(key, count + len(weight), reduce)


def _weighted(cells: Features, weights: NDArray[np.float32]) -> Features:
    """Return (tiles, sums, channels), from (tiles, channels, cells) and (tiles, sums, cells)."""
    # Not matmul, whose own threads would fight those that run the encoder.
    return np.asarray(np.einsum("tcn,tsn->tsc", cells, weights))
