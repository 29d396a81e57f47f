"""Whether a smaller image in a file is a copy of the scan, or another piece of tissue."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_slide2pixel.geometry import Box
from napari_slide2pixel.slides.level import Level
from napari_slide2pixel.slides.padding import Size, padded_downsamples

_PLACES_A_SIDE, _COMPARED = 10, 12
_WIDEST_PATCH = 1024  # in the finer level's pixels
_LARGEST_FACTOR = 128


def has_same_shape(finer: Level, smaller: Level) -> bool:
    across, down = finer.width / smaller.width, finer.height / smaller.height
    return math.isclose(across, down, rel_tol=0.01 + 1 / min(smaller.width, smaller.height))


def shows_the_same(finer: Level, smaller: Level, tile: Size | None = None) -> bool:
    """Compare patches of the two, at each downsample that their sizes allow."""
    across, down = finer.width / smaller.width, finer.height / smaller.height
    factors = [(float(each), float(each)) for each in padded_downsamples(finer, smaller, tile)]
    if has_same_shape(finer, smaller):
        factors.insert(0, (across, down))
    return any(_agree(finer, smaller, *pair) for pair in factors if pair[0] <= _LARGEST_FACTOR)


def _agree(finer: Level, smaller: Level, across: float, down: float) -> bool:
    width, height = int(finer.width / across), int(finer.height / down)
    side = max(1, min(64, int(_WIDEST_PATCH / across), width, height))
    lefts, tops = (
        np.unique(np.linspace(0, length - side, _PLACES_A_SIDE).astype(int)).tolist()
        for length in (width, height)
    )
    cells = max(1, min(side // 2, 16))
    patches = {
        (x, y): _grey(smaller, Box(x, y, side, side), cells)
        for y, x in itertools.product(tops, lefts)
    }
    places = [place for place, patch in patches.items() if patch.std() > 3] or list(patches)
    matches = []
    for x, y in places[:: math.ceil(len(places) / _COMPARED)]:
        under = Box(*map(round, (x * across, y * down, side * across, side * down)))
        matches.append(_match(patches[x, y], _grey(finer, under, cells)))
    return bool(np.mean(matches) >= 0.75)


def _grey(level: Level, box: Box, cells: int) -> NDArray[np.float64]:
    """Return the green of a patch, as both stains absorb it."""
    green = Image.fromarray(level.read(*box)[..., 1])
    return np.asarray(green.resize((cells, cells), Image.Resampling.BOX), float).ravel()


def _match(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    if np.abs(first - second).mean() <= 3:
        return True
    covariance = np.mean((first - first.mean()) * (second - second.mean()))
    return bool(covariance > 0.4 * first.std() * second.std())
