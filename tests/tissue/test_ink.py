import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import napari_slide2pixel as s2p
from napari_slide2pixel.tissue.mask import find_tissue
from napari_slide2pixel.tissue.morphology import grown, shrunk
from napari_slide2pixel.tissue.plan import Tiling, plan_slide
from tests import making

PENS = {"blue": (25, 55, 170), "green": (30, 140, 80), "black": (25, 25, 30)}
ALL_PENS = PENS | {"red": (200, 25, 35), "orange": (250, 120, 25), "violet": (115, 40, 170)}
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


def mask_of(tmp_path, pixels, mpp=2):
    """At 2 µm per pixel, a pixel of the mask is four of the picture."""
    path = making.write_slide(tmp_path / "a.tif", np.uint8(pixels), mpp, compression=None)
    return find_tissue(s2p.open_slide(path))


def reduced(tissue):
    return np.array(Image.fromarray(tissue[:1536, :1536]).reduce(4))


def distance_from(x, y, side=384):
    rows, columns = np.ogrid[:side, :side]
    return np.hypot(columns - x, rows - y)


def inked(pixels, where, pen, softness=1.5):
    cover = ndimage.gaussian_filter(np.float32(where), softness)[..., None]
    return pixels * (1 - cover + cover * np.array(ALL_PENS[pen]) / 255), cover[2::4, 2::4, 0]


def denser(pixels, times):
    return making.GLASS * np.minimum(pixels / making.GLASS, 1) ** times


@pytest.mark.parametrize("pen", ALL_PENS)
@pytest.mark.parametrize("softness", [1.5, 5])
def test_a_dot_and_a_ring_are_ink_to_their_rims_and_no_further(tmp_path, tissue, pen, softness):
    marks = (abs(distance_from(150, 150) - 95) < 25) | (distance_from(320, 320) < 28)
    pixels, cover = inked(reduced(tissue), marks, pen, softness)
    mask = mask_of(tmp_path, pixels)
    assert mask.ink[cover > 0.25].mean() > 0.97
    assert mask.ink[ndimage.distance_transform_edt(cover < 0.02) > 2].mean() < 0.015
    assert mask.cells[cover > 0.25].mean() > 0.97


@pytest.mark.parametrize("pen", ALL_PENS)
def test_a_dark_focus_that_touches_a_dot_is_not_ink(tmp_path, pen):
    pixels, focus = reduced(making.liver(1536, 1536)), distance_from(150, 192) < 40
    pixels[focus] = denser(pixels[focus], 3)
    mask = mask_of(tmp_path, inked(pixels, distance_from(215, 192) < 25, pen)[0])
    assert mask.ink[48, 54]
    assert mask.ink[focus[2::4, 2::4]].mean() < 0.06


@pytest.mark.parametrize("pen", ALL_PENS)
def test_a_wide_blot_is_tissue_only_where_it_covers_some(tmp_path, pen):
    pixels = np.full((1280, 1280, 3), making.GLASS, np.uint8)
    pixels[:768, :768] = np.tile(reduced(making.liver(1536, 1536)), (2, 2, 1))
    blots = (distance_from(600, 400, 1280) < 350) | (distance_from(1100, 1100, 1280) < 90)
    pixels, cover = inked(pixels, blots, pen)
    mask = mask_of(tmp_path, pixels)
    assert mask.ink[cover > 0.25].all()
    assert mask.cells[:192, :192].mean() > 0.97
    assert not mask.cells[:, 198:].any()


@pytest.mark.parametrize("times", [1, 1.4, 1.8])
def test_densely_stained_tissue_is_not_ink(tmp_path, tissue, times):
    assert not mask_of(tmp_path, denser(reduced(tissue), times)).ink.any()


@pytest.mark.parametrize(
    ("ground", "cell"),
    [
        pytest.param((70, 30, 75), (35, 12, 45), id="nearly black nuclei"),
        pytest.param((150, 110, 190), (60, 30, 120), id="lymphocytes"),
        pytest.param((225, 130, 150), (190, 45, 60), id="blood"),
        pytest.param((235, 90, 150), (235, 90, 150), id="colloid"),
    ],
)
def test_a_dark_or_red_focus_is_not_ink(tmp_path, ground, cell):
    pixels = reduced(making.liver(1536, 1536))
    is_cell = np.random.default_rng(0).random((32, 32, 1)).repeat(3, 0).repeat(3, 1) < 0.6
    pixels[144:240, 144:240] = np.where(is_cell, cell, ground)
    pixels[:, :64] = making.GLASS
    mask = mask_of(tmp_path, pixels)
    assert mask.cells[:, 16:].all()
    assert not mask.ink.any()


@making.needs_shared
@pytest.mark.parametrize(
    ("name", "pen", "clean"),
    [
        ("tcga-green-pen", [(400, 60), (230, 360), (240, 560)], [(130, 130), (560, 300)]),
        ("tcga-red-pen", [(100, 230), (110, 380)], [(300, 200), (400, 400)]),
        ("high-nuclei-score-red-pen-level1", [(265, 40), (295, 195)], [(100, 100), (200, 280)]),
    ],
)
@pytest.mark.parametrize("mpp", [2, 4])
def test_real_pen_on_tissue_is_found(tmp_path, name, pen, clean, mpp):
    mask = mask_of(tmp_path, mosaic([making.SHARED / "pen" / f"{name}.png"], 1), mpp)
    found = [(x, y) for x, y in pen + clean if mask.ink[y // mask.step, x // mask.step]]
    assert found == pen


@making.needs_shared
@pytest.mark.parametrize("mpp", [1, 2])
def test_real_red_pen_on_glass_is_no_tissue(tmp_path, mpp):
    mask = mask_of(tmp_path, mosaic([making.SHARED / "pen" / "no-tissue-red-pen.png"], 1), mpp)
    assert mask.ink.mean() > 0.6
    assert mask.cells.mean() < 0.02


@pytest.mark.parametrize("side", [1, 3, 5, 9, 23, 125])
def test_masks_grow_and_shrink_as_scipys_filters_have_it(side):
    mask = np.random.default_rng(side).random((70, 90)) < 1 / side**2
    assert np.array_equal(grown(mask, side), ndimage.maximum_filter(mask, side))
    assert np.array_equal(shrunk(~mask, side), ndimage.minimum_filter(~mask, side))
