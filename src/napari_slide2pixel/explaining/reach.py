"""The part of a tile that a cell model's window can see. The rest has no gradient."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from napari_slide2pixel.encoders.card import CELL_PIXELS
from napari_slide2pixel.geometry import Box, ceil_div

_STEP = 2  # cells; torch prepares its convolutions anew for each size


def reach_of(network: nn.Module, side: int, channels: int) -> tuple[int, int]:
    """Return how many cells before and after a cell its pixels may lie, as measured on a strip.

    Where it sees the whole tile, as after a global pooling, that is all of the tile's cells.
    """
    cells, seeded = side // CELL_PIXELS, torch.Generator().manual_seed(0)
    strip = torch.randn(1, 3, _STEP * CELL_PIXELS, side, generator=seeded).requires_grad_()
    network(strip).reshape(channels, _STEP, cells)[..., cells // 2].square().sum().backward()
    assert strip.grad is not None
    seen = strip.grad.any(dim=(0, 1, 2)).argwhere() // CELL_PIXELS
    if not seen.numel() or seen.min() == 0 or seen.max() == cells - 1:
        return cells, cells
    return cells // 2 - int(seen.min()), int(seen.max()) - cells // 2


def seen_by(weights: NDArray[np.float32], reach: tuple[int, int]) -> Box:
    """Return a box of cells that holds all that the weighted cells of some tiles depend on."""
    side, spans = weights.shape[-1], []
    for others in ((0, 1), (0, 2)):
        used = np.flatnonzero(weights.any(axis=others))
        start, stop = max(0, used[0] - reach[0]), min(side, used[-1] + 1 + reach[1])
        length = min(side, _STEP * ceil_div(stop - start, _STEP))
        spans.append((int(min(start, side - length)), int(length)))
    (x, width), (y, height) = spans
    return Box(x, y, width, height)
