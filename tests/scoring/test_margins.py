from types import SimpleNamespace

import numpy as np
import pytest

from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.windows import CellGrid
from napari_slide2pixel.scoring.cell_screening import CellScreening


@pytest.mark.parametrize(("side", "margin"), [(27, 2), (15, 2 * 27 / 15), (5, 2 * 27 * 5 / 220)])
def test_a_fragments_margin_follows_the_cells_that_its_window_averages(side, margin):
    """The error of a sum grows with the root of its cells, and 220 is the least divisor."""
    examined = np.zeros((1, 32, 32), bool)
    examined[0, 16 - side // 2 :, 16 - side // 2 :][:side, :side] = True
    grid = CellGrid([Tile(0, 0, 512)], examined)
    scorer = SimpleNamespace(grid=grid, pooling=SimpleNamespace(window=27))
    tier = SimpleNamespace(margin=2, cells=lambda indices: np.zeros(examined.shape))
    assert CellScreening(scorer, [tier])._margins()[0, 16, 16] == pytest.approx(margin, rel=1e-4)
