"""Disturbed copies of tiles, from which a scorer learns what not to heed.

A copy is the same tissue as another laboratory might have scanned it: a little blurred, compressed,
stained otherwise, and ending at glass or pen. No label and no annotation is needed to make one.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.geometry import Mask, Pixels, Tile
from napari_slide2pixel.models.windows import BLOCKS, TileIndices
from napari_slide2pixel.scoring.cells import familiar_sample
from napari_slide2pixel.scoring.readouts import Readout, block_features, split_blocks
from napari_slide2pixel.tissue.plan import SlidePlan

COPIES = 320
"""The most disturbed tiles in one training."""
_MOST_A_SLIDE, _TILES_A_COPY = 16, 6
_RECIPE = 1  # raise it when a copy's pixels change
# Optical densities in red, green and blue of haematoxylin, eosin, and what neither explains.
_STAINS = np.array([(0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (-0.33, -0.08, 0.94)], np.float32)
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
_MOST_BLUR, _JPEG_QUALITIES = 1.3, (40, 90)
_DENSITIES, _STAIN_IMBALANCE, _HUE_SHIFT = (0.55, 1.5), 0.2, 0.06


def disturbed_blocks(plan: SlidePlan, encoder: Encoder) -> Readout:
    """Return the readout of disturbed tiles' blocks. A covered block has a share of 0."""
    plain = block_features(plan, encoder)

    def chance(tile: Tile) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(plan.slide.content_hash.encode()), *tile])

    def alter(tile: Tile, pixels: Pixels) -> Pixels:
        rng = chance(tile)
        band = _band(rng)
        return _covered(_rescanned(pixels, rng), band, rng)

    def reduce(tiles: Sequence[Tile], features: Features) -> Features:
        rows = plain.reduce(tiles, features)
        rows[:, : BLOCKS**2] *= [~_band(chance(tile)).ravel() for tile in tiles]
        return rows

    return replace(plain, key=(plain.key, "disturbed", _RECIPE), reduce=reduce, alter=alter)


def choose_tiles(plan: SlidePlan, wanted: int, among: TileIndices) -> TileIndices:
    """Return the tiles of a slide to make copies of: a few of the fuller ones among some."""
    count = min(wanted, _MOST_A_SLIDE, max(1, len(among) // _TILES_A_COPY))
    shares = plan.examined_cells([plan.grid[n] for n in among]).mean(axis=(1, 2))
    return among[familiar_sample(shares, count)]


def changes(plain: Features, disturbed: Features) -> list[Features]:
    """Return for each tile how its blocks' features moved, as (blocks, channels)."""
    (shares, before), (left, after) = split_blocks(plain), split_blocks(disturbed)
    moved = after.astype(np.float32) - before
    kept = (left > 0) & (shares >= shares.max(axis=1, keepdims=True) / 2)
    return [own[where] for own, where in zip(moved, kept, strict=True) if where.any()]


def _rescanned(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Return a tile restained, and in half of the cases each blurred and compressed."""
    pixels = _restained(pixels, rng)
    if rng.random() < 0.5:
        blur = ImageFilter.GaussianBlur(rng.uniform(0.4, _MOST_BLUR))
        pixels = np.asarray(Image.fromarray(pixels).filter(blur))
    if rng.random() < 0.5:
        quality = int(rng.integers(*_JPEG_QUALITIES))
        packed = simplejpeg.encode_jpeg(pixels, quality, colorsubsampling="420")
        pixels = simplejpeg.decode_jpeg(packed)
    return pixels


def _restained(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Return a tile with more or less of each stain, in a slightly different hue."""
    gains = rng.uniform(*_DENSITIES) * np.exp(rng.normal(0, _STAIN_IMBALANCE, 3))
    other = (_STAINS + rng.normal(0, _HUE_SHIFT, (3, 3))) * gains[:, None]
    mapping: NDArray[np.float32] = np.linalg.solve(_STAINS, other).astype(np.float32)
    # Not matmul, whose own threads would fight those that run the encoder.
    density = np.einsum("yxc,cd->yxd", _DENSITY[pixels], mapping)
    return np.asarray(np.clip(256 * np.exp(-density) - 0.5, 0, 255), np.uint8, order="C")


def _band(rng: np.random.Generator) -> Mask:
    """Return (rows, columns): mostly a straight band of blocks, which gives the tissue a border."""
    band = np.zeros((BLOCKS, BLOCKS), bool)
    band[rng.integers(BLOCKS)] = rng.random() < 0.7
    return band.T if rng.random() < 0.5 else band


def _covered(pixels: Pixels, blocks: Mask, rng: np.random.Generator) -> Pixels:
    """Return a tile with glass, or less often pen, in the place of some blocks."""
    block = np.arange(len(pixels)) * BLOCKS // len(pixels)
    where = blocks[np.ix_(block, block)][..., None]
    if rng.random() < 0.7:
        return np.where(where, np.uint8(rng.integers(230, 256)), pixels)
    return np.where(where, (pixels * rng.uniform(0.1, 0.9, 3)).astype(np.uint8), pixels)
