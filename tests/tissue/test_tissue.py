import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_slide2pixel as s2p
from napari_slide2pixel.geometry import Tile, ceil_div
from napari_slide2pixel.tissue.grid import tissue_tiles
from napari_slide2pixel.tissue.mask import TissueMask, find_tissue
from tests import making

LIVER = making.liver(1024, 1024, [making.blob(np.random.default_rng(0), 700, 700, 220)])


def tiles_of(tmp_path, pixels):
    slide = s2p.open_slide(making.write_slide(tmp_path / "slide.tif", pixels, compression=None))
    return [(tile.x // 512, tile.y // 512) for tile in tissue_tiles(slide, find_tissue(slide), 512)]


@pytest.mark.parametrize("glass", [255, 244, 205, 0, (236, 228, 238), (205, 220, 240)], ids=str)
def test_tissue_with_its_necrosis_is_kept_and_glass_is_not(tmp_path, glass):
    pixels = np.full((2048, 2048, 3), glass, np.uint8)
    pixels[512:1536, 1024:] = LIVER
    assert tiles_of(tmp_path, pixels) == [(2, 1), (3, 1), (2, 2), (3, 2)]


def test_a_slide_that_is_all_tissue_keeps_every_tile(tmp_path):
    assert len(tiles_of(tmp_path, LIVER)) == 4


def test_a_blank_slide_is_an_error(tmp_path):
    with pytest.raises(s2p.Slide2PixelError, match="No tissue"):
        tiles_of(tmp_path, np.full((1024, 1024, 3), making.GLASS, np.uint8))


@given(st.integers(0, 99), st.integers(3, 40), st.integers(20, 200))
def test_a_tile_is_kept_when_a_count_of_its_pixels_says_so(slide_path, seed, step, size):
    slide = s2p.open_slide(slide_path)
    shape = ceil_div(slide.height, step), ceil_div(slide.width, step)
    cells = np.random.default_rng(seed).random(shape) < 0.8
    cells[: ceil_div(size, step), : ceil_div(size, step)] = True
    pixels = cells.repeat(step, 0).repeat(step, 1)[: slide.height, : slide.width]
    expected = [
        Tile(x, y, size)
        for y in range(0, slide.height, size)
        for x in range(0, slide.width, size)
        if 5 * pixels[y : y + size, x : x + size].sum() >= 4 * size**2
    ]
    assert tissue_tiles(slide, TissueMask(cells, np.zeros_like(cells), step), size) == expected
