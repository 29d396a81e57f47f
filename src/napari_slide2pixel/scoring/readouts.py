"""What is kept of the encoder's output for a tile. All its cells would take 4 MB."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.first_look import SHRINK, shrunk
from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.files.storage import digest
from napari_slide2pixel.geometry import Mask, Pixels, Tile
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.head import head_bytes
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


def first_look_blocks(plan: SlidePlan, look: Encoder) -> Readout:
    """Return the readout of the first look's blocks, which lie as those of `block_features` do."""

    def reduce(tiles: Sequence[Tile], features: Features) -> Features:
        shares, weights = _blocks(plan.examined_cells(tiles))
        side = look.cells or 0
        weights = weights.reshape(len(tiles), BLOCKS**2, side, SHRINK, side, SHRINK).sum((3, 5))
        cells = features.reshape(len(tiles), look.features, -1)
        means = _weighted(cells, weights.reshape(len(tiles), BLOCKS**2, -1))
        return np.hstack([shares, means.reshape(len(tiles), -1)])

    plain = block_features(plan, look)
    key = (plain.key, look.card.key)
    return replace(plain, key=key, reduce=reduce, alter=lambda tile, pixels: shrunk(pixels))


def first_look_maps(look: Encoder) -> Readout:
    """Return the readout of all that the first look gives: half a megabyte for each tile."""
    assert look.cells
    key, width = ("first look's maps", look.card.key), look.features * look.cells**2
    return Readout(key, width, lambda tiles, maps: maps, np.float16, lambda tile, own: shrunk(own))


def first_look_logits(model: Model, look: Encoder) -> Readout:
    """Return the readout of the first look: its estimates, laid out as `cell_logits` are."""
    assert look.cells
    heads, side = [cast(CellHead, each.head) for each in model.by_lesion()], look.cells

    def reduce(tiles: Sequence[Tile], features: Features) -> Features:
        seen = torch.from_numpy(features).reshape(len(tiles), look.features, side, side)
        logits = np.stack([head.estimates(seen) for head in heads], axis=1)
        return np.asarray(logits.repeat(SHRINK, 2).repeat(SHRINK, 3).reshape(len(tiles), -1))

    key = ("first look", look.card.key, hashlib.sha256(head_bytes(heads)).hexdigest())
    width = len(heads) * (SHRINK * side) ** 2
    return Readout(key, width, reduce, np.float16, lambda tile, pixels: shrunk(pixels))


def block_shares(cells: Mask) -> Features:
    """Return (tiles, blocks): the share of each block that some of its cells fill."""
    return _blocks(cells)[0]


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
    """Return the readout for scoring cells: each lesion's logits, row by row.

    Unless it is for `rough` screening, mean features follow, by which what is unfamiliar is told:
    those of the examined cells, and for each lesion those of the best square of blocks. Last comes
    the `checksums` of the cells that these means were taken over.
    """
    weights, biases = (
        np.concatenate([each.head.get_parameter(name) for each in model.by_lesion()])
        for name in ("weight", "bias")
    )
    assert model.encoder.cells
    (lesions, channels), count = weights.shape, model.encoder.cells**2

    def reduce(tiles: Sequence[Tile], features: Features) -> Features:
        cells = features.reshape(len(tiles), channels, count)
        logits: Features = np.einsum("lc,tcn->tln", weights, cells) + biases[:, None]
        if rough:
            return logits.reshape(len(tiles), -1)
        shares, blocks = _blocks(examined := plan.examined_cells(tiles))
        whole = shares / shares.sum(axis=1, keepdims=True).clip(1e-6)
        best = [best_square(shares, own) for own in np.einsum("tbn,tln->ltb", blocks, logits)]
        means = _weighted(cells, np.einsum("stb,tbn->tsn", np.stack([whole, *best]), blocks))
        return np.hstack(
            [own.reshape(len(tiles), -1) for own in (logits, means, checksums(examined))]
        )

    key = ("cell logits", digest(weights.tolist(), biases.tolist()))
    if rough:
        return Readout(key, lesions * count, reduce, np.float16)
    width = lesions * count + (1 + lesions) * channels + 1
    return Readout((key, width), width, reduce)


def checksums(examined: Mask) -> Features:
    """Return for each tile a number that changes when other cells of it are examined."""
    return np.array([zlib.crc32(np.packbits(own).tobytes()) for own in examined], np.float32)


def _weighted(cells: Features, weights: NDArray[np.float32]) -> Features:
    """Return (tiles, sums, channels), from (tiles, channels, cells) and (tiles, sums, cells)."""
    # Not matmul, whose own threads would fight those that run the encoder.
    return np.asarray(np.einsum("tcn,tsn->tsc", cells, weights))
