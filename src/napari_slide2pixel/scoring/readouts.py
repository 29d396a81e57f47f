"""What is kept of the encoder's output for a tile. All its cells would take 4 MB."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.files.storage import digest
from napari_slide2pixel.geometry import Mask, Pixels, Tile
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.models.windows import BLOCKS, LEAST_OF_A_BLOCK, SQUARES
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
        shares, weights = _blocks(plan.examined_cells(tiles))
        means = _weighted(features.reshape(len(tiles), encoder.features, -1), weights)
        return np.hstack([shares, means.reshape(len(tiles), -1)])

    width = BLOCKS**2 * (1 + encoder.features)
    examined = zlib.crc32(np.packbits(plan.examined_cells(plan.grid)).tobytes())
    return Readout(("blocks", examined), width, reduce, np.float16)


def _blocks(examined: Mask) -> tuple[Features, Features]:
    """Return each block's examined share, and the (tiles, blocks, cells) weights of its mean."""
    side = examined.shape[-1]
    block = np.arange(side) * BLOCKS // side
    members = (block[:, None] * BLOCKS + block).ravel() == np.arange(BLOCKS**2)[:, None]
    weights = (members & examined.reshape(len(examined), 1, -1)).astype(np.float32)
    counts = weights.sum(-1, keepdims=True)
    return counts[..., 0] * BLOCKS**2 / side**2, weights / np.maximum(counts, 1)


def best_square(shares: Features, scores: Features) -> Features:
    """Return (tiles, blocks): the weights for the mean of a tile's highest square of blocks."""
    weights = SQUARES * shares[:, None]
    filled = weights.mean(axis=-1) * BLOCKS**2 / SQUARES[0].sum()
    weights /= weights.sum(axis=-1, keepdims=True).clip(1e-6)
    is_tissue = filled >= np.minimum(LEAST_OF_A_BLOCK, filled.max(axis=1, keepdims=True))
    best = np.where(is_tissue, (weights * scores[:, None]).sum(axis=-1), -np.inf).argmax(axis=1)
    return np.asarray(weights[np.arange(len(best)), best])


def split_blocks(rows: Features) -> tuple[Features, Features]:
    """Return each block's examined share, (tiles, blocks), and mean, (tiles, blocks, channels)."""
    return rows[:, : BLOCKS**2], rows[:, BLOCKS**2 :].reshape(len(rows), BLOCKS**2, -1)


def cell_logits(plan: SlidePlan, model: Model, *, rough: bool = False) -> Readout:
    """Return the readout for scoring cells: their logits, row by row.

    Unless it is for `rough` screening, two sets of mean features follow, by which what is
    unfamiliar is told: those of the examined cells, and those of the best square of blocks.
    """
    assert isinstance(model.head, CellHead)
    weight, bias = model.head.weight[0].numpy(), model.head.bias[0].item()
    count = model.head.pooling.cells**2

    def reduce(tiles: Sequence[Tile], features: Features) -> Features:
        cells = features.reshape(len(tiles), len(weight), count)
        logits: Features = np.einsum("c,tcn->tn", weight, cells) + np.float32(bias)
        if rough:
            return logits
        shares, blocks = _blocks(plan.examined_cells(tiles))
        whole = shares / shares.sum(axis=1, keepdims=True).clip(1e-6)
        best = best_square(shares, np.einsum("tbn,tn->tb", blocks, logits))
        means = _weighted(cells, np.einsum("stb,tbn->tsn", np.stack([whole, best]), blocks))
        return np.hstack([logits, means.reshape(len(tiles), -1)])

    key = ("cell logits", digest(weight.tolist(), bias))
    if rough:
        return Readout(key, count, reduce, np.float16)
    return Readout(key, count + 2 * len(weight), reduce)


def _weighted(cells: Features, weights: NDArray[np.float32]) -> Features:
    """Return (tiles, sums, channels), from (tiles, channels, cells) and (tiles, sums, cells)."""
    # Not matmul, whose own threads would fight those that run the encoder.
    return np.asarray(np.einsum("tcn,tsn->tsc", cells, weights))
