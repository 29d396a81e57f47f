"""Find tissue that is out of focus or folded, from the tiles that are read for scoring.

Each tile is boiled down to a few measures for each square of about 32 px. The squares of touching
tiles are then judged together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from napari_slide2pixel.geometry import Mask, Pixels, Tile, ceil_div
from napari_slide2pixel.tissue.morphology import grown, opened

Planes = NDArray[np.float32]

_FINEST_MPP, _SQUARE_PIXELS = 0.5, 32  # on a finer grid even a sharp scan looks soft
_SCALES = (2, 4, 8, 16)
MEASURES = len(_SCALES) + 3
"""For each square: the contrast at each scale, then the optical density in red, green and blue."""

# Blur takes away fine detail and leaves the coarse. Smooth tissue has neither.
_BLUR_WINDOW, _LEAST_FINE_SHARES, _LEAST_CONTRAST = 5, (0.46, 0.42, 0.4), 6.0
# A fold is a long band that is darker than the tissue beside it, in the same hue.
_SURROUNDINGS, _LEAST_GAIN, _MOST_HUE_CHANGE = 49, 1.5, 1.35
_SHORTEST_FOLD, _LEAST_SLENDERNESS = 14, 3


@dataclass(frozen=True)
class Squares:
    """How a model's tiles are divided into squares."""

    side: int
    """Of a tile as the model sees it, in pixels."""
    mpp: float

    @property
    def count(self) -> int:
        """The squares along a tile's side."""
        return max(1, round(self.side / self._reduction / _SQUARE_PIXELS))

    @property
    def _reduction(self) -> int:
        return max(1, round(_FINEST_MPP / self.mpp))

    def measure(self, pixels: Pixels) -> Planes:
        """Return a tile's (measures, rows, columns)."""
        picture = Image.fromarray(pixels).reduce(2 * self._reduction)
        grey, planes = picture.convert("L").convert("F"), []
        for _ in _SCALES:
            planes.append(np.sqrt(self._by_square(ndimage.laplace(np.asarray(grey)) ** 2)))
            grey = grey.reduce(2)
        density = -np.log((np.asarray(picture.reduce(2), np.float32) + 1) / 256)
        return np.stack([*planes, *map(self._by_square, density.transpose(2, 0, 1))])

    def _by_square(self, plane: Planes) -> Planes:
        return np.asarray(Image.fromarray(plane).resize((self.count,) * 2, Image.Resampling.BOX))


def find_flaws(
    tiles: Sequence[Tile], measures: NDArray[np.floating], tissue: Mask, step: int
) -> tuple[Mask, Mask]:
    """Return the blurred and the folded part of the tissue, on its overview.

    `measures` is (tiles, measures, rows, columns), and `step` is the overview's pixel size.
    """
    size, count = tiles[0].size, measures.shape[-1]
    places = np.array(tiles)[:, 1::-1] // size
    lookup = np.full(places.max(axis=0) + 1, -1)
    lookup[*places.T] = range(len(tiles))
    blurred, folded = np.zeros((2, *tissue.shape), bool)
    sections, _ = ndimage.label(lookup >= 0, np.ones((3, 3)))
    for number, box in enumerate(ndimage.find_objects(sections), 1):
        is_read = sections[box] == number
        planes = np.zeros((MEASURES, len(is_read), count, is_read.shape[1], count), np.float32)
        planes.transpose(1, 3, 0, 2, 4)[is_read] = measures[lookup[box][is_read]]
        planes = planes.reshape(MEASURES, len(is_read) * count, -1)
        # Along each axis: the overview pixel of each square, and the square of each overview pixel.
        pixels, squares, window = [], [], []
        for part, length in zip(box, tissue.shape, strict=True):
            centres = (np.arange(part.start * count, part.stop * count) + 0.5) * size / count
            pixels.append(np.minimum(centres // step, length - 1).astype(int))
            window.append(
                slice(part.start * size // step, min(ceil_div(part.stop * size, step), length))
            )
            own = (np.r_[window[-1]] + 0.5) * step * count // size - part.start * count
            squares.append(own.clip(0, len(centres) - 1).astype(int))
        is_tissue = tissue[np.ix_(*pixels)] & np.kron(is_read, np.ones((count, count), bool))
        contrast, density = np.split(planes, [len(_SCALES)])
        blurred[*window] |= _blurred(contrast, is_tissue)[np.ix_(*squares)]
        folded[*window] |= _folded(density, is_tissue)[np.ix_(*squares)]
    return blurred & tissue & ~folded, folded & tissue


def _blurred(contrast: Planes, tissue: Mask) -> Mask:
    near = np.sqrt([_mean_near(plane**2, tissue, _BLUR_WINDOW) for plane in contrast])
    shares = np.array(_LEAST_FINE_SHARES, np.float32)[:, None, None]
    is_soft = ((near[:-1] < shares * near[1:]) & (near[1:] > _LEAST_CONTRAST)).any(axis=0)
    # A window counts as sharp if any of it is, so the patch is wider than the windows' centres.
    return grown(opened(is_soft & tissue, 3), _BLUR_WINDOW) & tissue


def _folded(density: Planes, tissue: Mask) -> Mask:
    total = density.sum(axis=0)
    usual = _mean_near(total, tissue, _SURROUNDINGS)
    bands, _ = ndimage.label(tissue & (_mean_near(total, tissue, 3) > 1.35 * usual))
    folded = np.zeros_like(tissue)
    for number, box in enumerate(ndimage.find_objects(bands), 1):
        if (length := np.hypot(*(part.stop - part.start for part in box))) < _SHORTEST_FOLD:
            continue
        box = tuple(slice(max(0, part.start - 4), part.stop + 4) for part in box)
        band = bands[box] == number
        width = 2 * ndimage.distance_transform_edt(np.pad(band, 1)).max() - 1
        beside = grown(band, 9) & ~grown(band, 3) & tissue[box]
        slenderness = min(band.sum() / width**2, length**2 / band.sum())
        if slenderness >= _LEAST_SLENDERNESS and beside.any():
            inside, outside = (
                np.median(density[:, *box][:, own], axis=1) for own in (band, beside)
            )
            gains = inside / np.maximum(outside, 1e-3)
            if _LEAST_GAIN <= gains.min() >= gains.max() / _MOST_HUE_CHANGE:
                folded[box] |= band
    return folded


def _mean_near(values: Planes, tissue: Mask, side: int) -> Planes:
    """Return the mean over the tissue in a square window."""
    sums, counts = (
        ndimage.uniform_filter(each, side, np.float32, "constant")
        for each in (values * tissue, tissue)
    )
    return np.asarray(sums.clip(0) / np.maximum(counts, 0.5 / side**2))
