import numpy as np
import pytest
from PIL import Image, ImageDraw

import napari_slide2pixel as s2p
from napari_slide2pixel.tissue.mask import find_tissue
from napari_slide2pixel.tissue.plan import Tiling, plan_slide
from tests import making

PENS = {"blue": (25, 55, 170), "green": (30, 140, 80), "black": (25, 25, 30)}
ALL_NINE = {(x, y) for x in (1, 2, 3) for y in (1, 2, 3)}


def on_glass(tissue):
    pixels = np.full((2560, 2560, 3), making.GLASS, np.uint8)
    pixels[512:2048, 512:2048] = tissue[:1536, :1536]
    return pixels


def mosaic(paths, across):
    pictures = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    return np.block(
        [[[pictures[(y * across + x) % len(paths)]] for x in range(across)] for y in range(across)]
    )


@pytest.fixture(
    scope="module",
    params=[
        "synthetic",
        *(pytest.param(k, marks=making.needs_shared) for k in ("necrosis", "colon")),
    ],
)
def tissue(request):
    if request.param == "necrosis":
        return mosaic(sorted((making.SHARED / "necrosis").iterdir())[:4], 2)
    if request.param == "colon":
        return mosaic(sorted((making.SHARED / "colon-patches").glob("*/*.jpg"))[::20], 7)
    return making.liver(1536, 1536)


def examine(tmp_path, pixels):
    slide = s2p.open_slide(making.write_slide(tmp_path / "a.tif", pixels, compression=None))
    mask = find_tissue(slide)
    plan = plan_slide(slide, Tiling(), tissue=mask)
    return {(tile.x // 512, tile.y // 512) for tile in plan.grid}, plan.coverage


@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize("blend", ["filter", "cover"])
def test_no_tile_under_a_pen_stroke_is_kept(tmp_path, tissue, pen, blend):
    canvas = Image.new("1", (2560, 2560))
    ImageDraw.Draw(canvas).line([(100, 700), (1300, 780), (1280, 1400)], 1, 150, "curve")
    ImageDraw.Draw(canvas).rectangle((0, 2100, 2560, 2560), 1)  # broad enough to fill tiles
    pixels, stroke = on_glass(tissue), np.asarray(canvas)
    under, colour = pixels[stroke], np.array(PENS[pen])
    pixels[stroke] = under * (colour / 255) if blend == "filter" else 0.2 * under + 0.8 * colour
    kept, coverage = examine(tmp_path, pixels)
    assert kept == ALL_NINE - {(1, 1), (2, 1), (2, 2)}
    assert coverage.share == pytest.approx(6 / 9, abs=0.03)


def test_a_faint_stroke_is_followed_from_the_glass_onto_the_tissue(tmp_path):
    pixels = on_glass(making.liver(1536, 1536))
    pixels[700:900, :1400] = pixels[700:900, :1400] * (np.array([140, 180, 235]) / 255)
    assert examine(tmp_path, pixels)[0] == ALL_NINE - {(1, 1), (2, 1)}


def test_a_pale_piece_beside_a_dark_one_is_kept(tmp_path, tissue):
    pixels = on_glass(tissue)
    light = making.liver(512, 1536) / making.GLASS
    pixels[512:2048, :512] = making.GLASS * light**0.15
    pixels[512:2048, 2048:] = making.GLASS * light**1.8
    assert examine(tmp_path, pixels)[0] == {(x, y) for x in range(5) for y in (1, 2, 3)}


@pytest.mark.parametrize("colour", [(60, 60, 60), (150, 150, 155), (170, 140, 180)])
def test_a_coverslips_edge_is_no_tissue(tmp_path, colour):
    pixels = on_glass(making.liver(1536, 1536))
    pixels[:, 200:240] = pixels[2300:2340] = colour
    kept, coverage = examine(tmp_path, pixels)
    assert (kept, coverage.share) == (ALL_NINE, 1)


@making.needs_shared
def test_real_necrosis_on_glass_keeps_all_its_tiles(tmp_path):
    for path in sorted((making.SHARED / "necrosis").iterdir()):
        for glass in (255, 240, 225):
            pixels = np.full((2048, 2048, 3), glass, np.uint8)
            pixels[512:1536, 512:1536] = mosaic([path], 1)
            assert len(examine(tmp_path, pixels)[0]) == 4, (path.name, glass)


@making.needs_shared
def test_the_bluest_real_tissue_is_not_pen(tmp_path):
    def blueness(path):
        red, _, blue = mosaic([path], 1).mean(axis=(0, 1))
        return blue / red

    bluest = sorted((making.SHARED / "colon-patches").glob("*/*.jpg"), key=blueness)[-49:]
    assert examine(tmp_path, on_glass(mosaic(bluest, 7)))[0] == ALL_NINE
