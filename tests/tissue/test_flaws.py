import numpy as np
import pytest
from PIL import Image, ImageFilter

from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.tissue.flaws import Squares, find_flaws
from tests import making

STEP = 16
YS, XS = np.indices((1024, 1024))


@pytest.fixture(scope="module")
def tissue():
    return making.liver(1024, 1024, seed=3)


def flaws(pixels, mpp=0.5, corner=0):
    """Return the blurred and the folded pixels of a picture that lies at (corner, corner)."""
    tiles = [Tile(x, y, 512) for y in (0, 512) for x in (0, 512)]
    measures = [Squares(512, mpp).measure(pixels[y : y + 512, x : x + 512]) for x, y, _ in tiles]
    tiles = [Tile(x + corner, y + corner, 512) for x, y, _ in tiles]
    overview = np.pad(np.ones((1024 // STEP,) * 2, bool), (corner // STEP, 3))
    inner = slice(corner, corner + 1024)
    found = find_flaws(tiles, np.array(measures), overview, STEP)
    return [each.repeat(STEP, 0).repeat(STEP, 1)[inner, inner] for each in found]


def blurred(pixels, sigma):
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(sigma)))


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@pytest.mark.parametrize(("sigma", "corner"), [(2, 0), (5, 1536)])
def test_a_patch_out_of_focus_is_found_in_its_place(tissue, sigma, corner):
    patch = (abs(XS - 640) < 256) & (abs(YS - 400) < 200)
    blur, fold = flaws(np.where(patch[..., None], blurred(tissue, sigma), tissue), corner=corner)
    assert dice(blur, patch) > 0.85
    assert not fold.any()


def test_a_band_of_doubled_tissue_is_a_fold(tissue):
    band = abs(YS - 0.6 * XS - 200) < 70
    doubled = (tissue / 255 * tissue[::-1]).astype(np.uint8)
    assert dice(flaws(np.where(band[..., None], doubled, tissue))[1], band) > 0.7


def test_sharp_smooth_and_densely_cellular_tissue_stay_examined(tissue):
    pixels = tissue.copy()
    pixels[np.hypot(XS - 300, YS - 300) < 220] = (235, 160, 200)  # colloid
    pixels[abs(YS - 700) < 50] = pixels[abs(YS - 700) < 50] * (0.55, 0.75, 0.95)  # an epithelium
    assert not np.any(flaws(pixels))


def test_a_scan_at_40x_is_not_blurred_for_being_finer(tissue):
    enlarged = np.asarray(Image.fromarray(tissue[:512, :512]).resize((1024, 1024), Image.LANCZOS))
    assert flaws(enlarged, mpp=0.25)[0].mean() < 0.01


@making.needs_shared
def test_pale_necrosis_stays_examined():
    fields = sorted((making.SHARED / "necrosis").glob("*.jpg"))
    assert [np.any(flaws(np.asarray(Image.open(path)))) for path in fields] == [False] * 6
