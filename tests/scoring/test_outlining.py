"""Foci from cell logits that are drawn, with no network."""

from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import napari_slide2pixel as s2p
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.card import Pooling
from napari_slide2pixel.models.windows import CellGrid
from napari_slide2pixel.scoring.outlining import Outliner
from tests import making

POOLING = Pooling(cells=32, window=11, healthy_logit=-5)
TILES = [Tile(512 * x, 512 * y, 512) for y in range(3) for x in range(3)]
XS, YS = (
    np.array([corner[axis] + 8 + 16 * np.indices((32, 32))[1 - axis] for corner in TILES])
    for axis in (0, 1)
)


@pytest.fixture(scope="module")
def plain_slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "plain.tif"
    return s2p.open_slide(making.write_slide(path, np.full((1536, 1536, 3), 180, np.uint8)))


def drawn(shape, logit=10):
    return np.where(shapely.contains_xy(shape, XS, YS), logit, -5).astype(np.float32)


def outlined(slide, logits, examined=None):
    grid = CellGrid(TILES, np.ones(logits.shape, bool) if examined is None else examined)
    windows = grid.windows(logits, POOLING.window, POOLING.healthy_logit)
    return Outliner(slide, grid, POOLING).foci(logits, windows), windows.max(axis=(1, 2))


def slide_with_a_pale(shape):
    cells = np.where(shapely.contains_xy(shape, XS, YS), 215, 180).astype(np.uint8)
    by_box = {tile.box: np.dstack([own] * 3) for tile, own in zip(TILES, cells, strict=True)}
    return SimpleNamespace(read_scaled=lambda box, *size: by_box[box], require_mpp=lambda: 0.5)


@given(x=st.integers(500, 1040), y=st.integers(500, 1040), radius=st.integers(120, 380))
def test_a_disc_is_one_focus_in_its_place_wherever_tile_borders_cut_it(plain_slide, x, y, radius):
    disc = shapely.Point(x, y).buffer(radius)
    # With no colour to guide it, smoothing rounds a small disc off.
    (focus,) = outlined(plain_slide if radius > 280 else slide_with_a_pale(disc), drawn(disc))[
        0
    ].found
    assert focus.outline.centroid.distance(disc.centroid) < 4
    assert focus.mm2 == pytest.approx(disc.area * 0.0005**2, rel=0.1)
    assert disc.contains(shapely.Point(focus.peak[:2]))


def test_a_ring_keeps_its_hole(plain_slide):
    ring = shapely.Point(768, 768).buffer(600) - shapely.Point(768, 768).buffer(300)
    (focus,) = outlined(plain_slide, drawn(ring))[0].found
    assert (focus.outline ^ ring).area < 0.08 * ring.area


def test_an_outline_stops_where_the_tissue_does(plain_slide):
    (focus,) = outlined(plain_slide, drawn(shapely.box(300, 300, 900, 900)), XS < 608)[0].found
    assert focus.outline.bounds[2] == pytest.approx(608, abs=8)


def test_what_stays_under_the_cut_off_is_not_outlined(plain_slide):
    assert not outlined(plain_slide, drawn(shapely.box(300, 300, 900, 900), -0.5))[0].found


@given(seed=st.integers(0, 999))
def test_every_suspected_tile_belongs_to_a_focus(plain_slide, seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(rng.uniform(-6, -1), rng.uniform(1, 20), XS.shape).astype(np.float32)
    foci, tile_logits = outlined(plain_slide, logits, rng.random(XS.shape) < rng.uniform(0.5, 1.5))
    assert foci.tile_logits(TILES) == pytest.approx(tile_logits)
    assert (foci.without({focus.peak for focus in foci.found}).tile_logits(TILES) < 0).all()
    assert all(focus.logit >= 0 and focus.outline.is_valid for focus in foci.found)
    assert all(focus.mm2 > 0 for focus in foci.found)
