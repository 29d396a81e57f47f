"""Find a slide's tissue, as a region: sinusoids, small lumens and pale necrosis lie inside it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_slide2pixel.geometry import Box, Mask, Pixels, ceil_div
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.slides.slide import Slide

RULE = "stain-region-1"
"""Names this way of finding tissue, in models and in cache keys."""

CELL_MICRONS = 8.0
_MOST_CELLS = 2**26
_BAND_CELLS = 2**20
_WIDEST_GAP_MICRONS = 72.0
_LARGEST_LUMEN_MICRONS = 200.0
_FAINTEST_STAIN = 0.035


@dataclass(frozen=True)
class TissueMask:
    cells: Mask
    step: int
    """Slide pixels along the side of one cell. Cells start at the slide's origin."""


def find_tissue(slide: Slide, *, progress: Progress = no_progress) -> TissueMask:
    mpp = slide.require_mpp()
    step = max(
        round(CELL_MICRONS / mpp), math.ceil(math.sqrt(slide.width * slide.height / _MOST_CELLS))
    )
    overview = _read_overview(slide, step, progress)
    glass = _glass_colour(overview)
    bands = np.array_split(overview, ceil_div(overview[..., 0].size, _BAND_CELLS))
    stained = np.concatenate([_is_stained(band, glass) for band in bands])
    microns = step * mpp
    region = _closed(stained, round(_WIDEST_GAP_MICRONS / microns / 2))
    return TissueMask(
        _with_small_holes_filled(region, (_LARGEST_LUMEN_MICRONS / microns) ** 2), step
    )


def _read_overview(slide: Slide, step: int, progress: Progress) -> Pixels:
    width, height = ceil_div(slide.width, step), ceil_div(slide.height, step)
    overview = np.empty((height, width, 3), np.uint8)
    side = 256
    for top in range(0, height, side):
        progress("Finding tissue", top, height)
        for left in range(0, width, side):
            part = overview[top : top + side, left : left + side]
            rows, columns = part.shape[:2]
            box = Box(left * step, top * step, columns * step, rows * step)
            part[...] = slide.read_scaled(box, columns, rows)
    progress("Finding tissue", height, height)
    return overview


def _glass_colour(overview: Pixels) -> NDArray[np.float32]:
    """Return the usual colour of the flat, bright, nearly grey areas; white if there are few."""
    stride = max(1, round(math.sqrt(overview[..., 0].size / 2**18)))
    sample = overview[:-2:stride, :-2:stride].astype(np.int16)
    below, beside = overview[2::stride, :-2:stride], overview[:-2:stride, 2::stride]
    flat = np.maximum(abs(sample - below), abs(sample - beside)).max(axis=-1) <= 2
    darkest = sample.min(axis=-1)
    # Pure white is a scanner's filler, which can lie beside tinted glass.
    glass = sample[flat & (darkest > 140) & (darkest < 253) & (np.ptp(sample, axis=-1) < 32)]
    if len(glass) <= 0.02 * flat.size:
        return np.full(3, 255, np.float32)
    return np.asarray(np.median(glass, axis=0), np.float32)


def _is_stained(pixels: Pixels, glass: NDArray[np.float32]) -> Mask:
    """Haematoxylin and eosin both absorb green. Glass, shadows and black have no hue."""
    red, green, blue = (np.minimum(pixels[..., n] / glass[n], 1) for n in range(3))
    return np.asarray(np.maximum(red, blue) - green > _FAINTEST_STAIN)


def _closed(mask: Mask, radius: int) -> Mask:
    side = 2 * radius + 1
    return np.asarray(ndimage.minimum_filter(ndimage.maximum_filter(mask, side), side))


def _with_small_holes_filled(mask: Mask, most_cells: float) -> Mask:
    holes, count = ndimage.label(~mask)
    sizes = sum(np.bincount(row, minlength=count + 1) for row in np.array_split(holes.ravel(), 16))
    small = np.asarray(sizes) <= most_cells
    small[holes[[0, -1]]] = small[holes[:, [0, -1]]] = False  # the glass around is no hole
    return np.asarray(mask | small[holes])
