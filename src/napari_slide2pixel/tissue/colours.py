"""What the colours of a slide's overview say: glass or stain, and how dense."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from napari_slide2pixel.geometry import Mask, Pixels

Colour = NDArray[np.float32]
Densities = NDArray[np.float32]
"""Optical densities (natural logarithms) against the glass. Red, green and blue come first."""

_FAINTEST_STAIN = 0.035
_SAMPLED_CELLS = 2**17


def is_dark_field(overview: Pixels) -> bool:
    """Tell a fluorescence image: even its brightest parts are dim, or of one pure colour."""
    cells = sampled_cells(overview)
    # Pure white and black are filler.
    lit = cells[(cells.max(axis=-1) > 10) & (cells.min(axis=-1) < 255)]
    if len(lit) <= 0.01 * len(cells):
        return False
    return bool(np.percentile(lit.mean(axis=-1), 95) < 80 or np.percentile(lit.min(-1), 95) < 40)


def even_patches(overview: Pixels) -> tuple[NDArray[np.float32], NDArray[np.intp], int]:
    """Sample small patches. Return the even ones' colours and (row, column), and the count."""
    side = 6
    if min(overview.shape[:2]) < side:
        return np.empty((0, 3), np.float32), np.empty((0, 2), np.intp), 0
    stride = max(side, round((overview[..., 0].size / 2**13) ** 0.5))
    patches = sliding_window_view(overview, (side, side), (0, 1))[::stride, ::stride]
    patches = patches.reshape(*patches.shape[:3], side * side)
    is_even = np.ptp(patches, axis=-1).max(axis=-1) <= 6
    centres = np.argwhere(is_even) * stride + side // 2
    return patches[is_even].mean(axis=-1, dtype=np.float32), centres, is_even.size


def is_nearly_grey(colours: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Tell which colours are nearly grey. Pink is allowed least, as pale tissue is pink."""
    return np.asarray(np.ptp(colours, -1) < np.where(colours.argmin(axis=-1) == 1, 32, 60))


def is_glass(colours: NDArray[np.float32]) -> NDArray[np.bool_]:
    darkest = colours.min(axis=-1)
    # Pure white is a scanner's filler, which can lie beside tinted glass.
    return np.asarray((darkest > 140) & (darkest < 253) & is_nearly_grey(colours))


def glass_colour(overview: Pixels) -> Colour:
    """Return the usual colour of the even, bright, nearly grey areas; white if there are few."""
    even, _, sampled = even_patches(overview)
    glass = even[is_glass(even)]
    if len(glass) <= 0.02 * sampled:
        return np.full(3, 255, np.float32)
    return np.asarray(np.median(glass, axis=0), np.float32)


def stained_cells(overview: Pixels, glass: Colour) -> Mask:
    """Tell which pixels have the hue of stain."""
    stained = np.zeros(overview.shape[:2], bool)
    clear_red, clear_green, _ = (glass * (1 - _FAINTEST_STAIN)).astype(np.uint8)
    for top in range(0, len(overview), 128):
        band = overview[top : top + 128]
        absorbs = (band[..., 1] <= clear_green) | (band[..., 0] <= clear_red)
        stained[top : top + 128][absorbs] = _is_stained(_transmitted(band[absorbs], glass))
    return stained


def densities(pixels: Pixels, glass: Colour) -> Densities:
    """Return the pixels' densities, with the channel as the first axis."""
    tables = -np.log(np.clip(np.arange(256, dtype=np.float32) / glass[:, None], 0.02, 1))
    return np.stack([table.take(pixels[..., channel]) for channel, table in enumerate(tables)])


def usual_density(overview: Pixels, glass: Colour) -> Densities:
    """Return the median density of what has the hue of H&E; zero if nothing has."""
    cells = sampled_cells(overview)
    density = densities(cells[_is_stained(_transmitted(cells, glass))], glass)
    red, green, blue = density
    tissue = density[:, (red < green) & (blue < green) & (blue < red + 0.7)]
    if not tissue.size:
        return np.zeros(3, np.float32)
    # Violet pen has that hue too, and can cover more of a slide than the tissue does.
    tissue = tissue[:, tissue[1] < 2 * np.percentile(tissue[1], 15) + 0.6]
    return np.asarray(np.median(tissue, axis=1), np.float32)


def sampled_cells(overview: Pixels) -> NDArray[np.uint8]:
    stride = max(1, round((overview[..., 0].size / _SAMPLED_CELLS) ** 0.5))
    return overview[::stride, ::stride].reshape(-1, 3)


def _transmitted(cells: NDArray[np.uint8], glass: Colour) -> NDArray[np.float32]:
    """Return (3, cells): the share of the glass's red, green and blue that gets through."""
    return np.minimum(np.ascontiguousarray(cells.T) / glass[:, None], 1, dtype=np.float32)


def _is_stained(light: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Tell which pixels absorb green, as both stains do. Glass, shadows and black have no hue."""
    return np.asarray(np.maximum(light[0], light[2]) - light[1] > _FAINTEST_STAIN)
