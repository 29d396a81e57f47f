import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.geometry import Tile, ceil_div
from napari_slide2pixel.tissue.coverage import LeftOut
from napari_slide2pixel.tissue.mask import TissueMask
from napari_slide2pixel.tissue.plan import SlidePlan, Tiling, plan_slide
from tests import making

LIVER = making.liver(1024, 1024, [making.blob(np.random.default_rng(0), 700, 700, 220)])


def tiles_of(tmp_path, pixels):
    slide = s2p.open_slide(making.write_slide(tmp_path / "slide.tif", pixels, compression=None))
    return [(tile.x // 512, tile.y // 512) for tile in plan_slide(slide, Tiling()).grid]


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
    assert (
        SlidePlan(slide, Tiling(size), TissueMask(cells, np.zeros_like(cells), step), None).grid
        == expected
    )


def test_the_plan_gives_a_reason_for_all_tissue_that_it_leaves_out(tmp_path):
    slide = s2p.open_slide(making.write_slide(tmp_path / "a.tif", making.noise(256, 64)))
    cells, ink = np.ones((4, 16), bool), np.zeros((4, 16), bool)
    cells[:2, 4:8], ink[0, 8] = False, True
    region = Annotations([Region(shapely.box(0, 0, 9, 9))])
    plan = plan_slide(slide, Tiling(64), tissue=TissueMask(cells, ink, 16), region=region)
    expected = [0, LeftOut.IN_TILES_WITH_GLASS, LeftOut.UNDER_PEN, LeftOut.OUTSIDE_THE_REGION]
    assert plan.coverage.reasons[3, ::4].tolist() == expected
    assert np.array_equal(plan.coverage.reasons > 0, plan.coverage.unexamined)
