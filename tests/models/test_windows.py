import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.card import Pooling
from napari_slide2pixel.models.cell_head import CellHead
from napari_slide2pixel.models.windows import CellGrid, fewest_cells

SIDE, HEALTHY = 8, -4.0


@given(st.integers(0, 999), st.sampled_from([3, 5, 9]))
def test_a_window_is_the_mean_of_its_examined_cells_whatever_tiles_they_lie_in(seed, window):
    rng = np.random.default_rng(seed)
    places = [divmod(n, 4) for n in rng.choice(12, 8, replace=False).tolist()]
    logits = rng.normal(0, 5, (8, SIDE, SIDE)).astype(np.float32)
    examined = rng.random(logits.shape) < rng.uniform(0.2, 1)
    tiles = [Tile(7 + 128 * column, 128 * row, 128) for row, column in places]
    found = CellGrid(tiles, examined).windows(logits, window, HEALTHY)

    whole, reach = np.full((5 * SIDE, 6 * SIDE), np.nan), window // 2
    corners = (np.array(places) + 1) * SIDE
    for (y, x), own, mask in zip(corners, logits, examined, strict=True):
        whole[y : y + SIDE, x : x + SIDE] = np.where(mask, own, np.nan)
    assert np.isneginf(found[~examined]).all()
    for tile, *cell in rng.permutation(np.argwhere(examined))[:40]:
        y, x = corners[tile] + cell
        near = whole[y - reach : y + reach + 1, x - reach : x + reach + 1]
        seen = near[~np.isnan(near)]
        missing = max(0, fewest_cells(window) - len(seen))
        expected = (seen.sum() + missing * HEALTHY) / (len(seen) + missing)
        assert found[tile, *cell] == pytest.approx(expected, abs=1e-4)


def test_the_head_by_itself_scores_a_tile_as_a_slide_of_one_tile():
    torch.manual_seed(0)
    pooling = Pooling(cells=SIDE, window=5, healthy_logit=HEALTHY)
    head, features = CellHead(torch.randn(1, 6), torch.randn(1), pooling), torch.randn(1, 6 * 64)
    grid = CellGrid([Tile(0, 0, 128)], np.ones((1, SIDE, SIDE), bool))
    best = grid.windows(head.cells(features)[:, 0].numpy(), 5, HEALTHY).max()
    assert head(features).diff().item() == pytest.approx(best, abs=1e-4)
