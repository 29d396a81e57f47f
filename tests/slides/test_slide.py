import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_slide2pixel as s2p
from napari_slide2pixel.geometry import Box, Tile
from tests import making

PIXELS = making.noise(700, 530)


@pytest.fixture(scope="module", params=[{}, {"tile": None, "rowsperstrip": 37}], ids=str)
def noisy(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "noise.tif"
    return s2p.open_slide(making.write_slide(path, PIXELS, **request.param))


@given(*[st.integers(-300, 800)] * 2, *[st.integers(1, 400)] * 2)
def test_a_region_is_the_files_pixels_and_white_outside(noisy, x, y, width, height):
    padded = np.pad(PIXELS, ((300, 700), (300, 700), (0, 0)), constant_values=255)
    expected = padded[y + 300 : y + 300 + height, x + 300 : x + 300 + width]
    assert np.array_equal(noisy.read(x, y, width, height), expected)


def test_viewer_and_model_see_the_same_pixels(noisy):
    assert np.array_equal(
        noisy.pyramid[0][100:400, 250:600].compute(), noisy.read(250, 100, 350, 300)
    )


def test_a_slide_pickles_as_its_path_and_reads_from_many_threads(noisy):
    data = pickle.dumps(s2p.open_slide(noisy.path, mpp=0.3))
    copy = pickle.loads(data)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda y: copy.read(0, y, 700, 10), range(0, 530, 10)))
    assert len(data) < 1000
    assert copy.mpp == 0.3
    assert np.array_equal(np.concatenate(rows), PIXELS)


def test_a_flat_slide_gets_small_levels(tmp_path):
    pixels = np.full((600, 9000, 3), 240, np.uint8)
    pixels[400:, 8800:] = 0
    pyramid = s2p.open_slide(making.write_slide(tmp_path / "flat.tif", pixels)).pyramid
    assert [level.shape[1] for level in pyramid] == [9000, 2250, 1125]
    rows, columns = np.nonzero(np.asarray(pyramid[-1])[..., 0] == 0)
    assert (rows.min(), columns.min()) == (50, 1100)


def test_a_downsample_that_is_no_integer_does_not_drift(tmp_path):
    pixels = np.full((403, 8003, 3), 255, np.uint8)
    pixels[:, 7840:7920] = 0
    slide = s2p.open_slide(making.write_svs(tmp_path / "odd.svs", pixels, compression="zlib"))
    darkness = 255.0 - slide.read_scaled(Box(7760, 0, 240, 240), 60, 60)[30, :, 0]
    assert np.average(np.arange(60) + 0.5, weights=darkness) == pytest.approx(30, abs=0.5)


def test_a_resampled_tile_covers_the_same_tissue(tmp_path):
    pixels = making.liver(256, 256)
    path = making.write_slide(tmp_path / "fine.tif", pixels.repeat(2, 0).repeat(2, 1), 0.25)
    tile = s2p.open_slide(path).read_tile(Tile(256, 0, 256), 128)
    assert np.abs(tile.astype(int) - pixels[:128, 128:]).mean() < 1


@pytest.mark.parametrize(("stated", "mpp"), [(0.25, 0.25), (None, None), (352.8, None)])
def test_a_placeholder_is_no_pixel_size(tmp_path, stated, mpp):
    path = making.write_slide(tmp_path / "slide.tif", PIXELS, stated)
    assert s2p.open_slide(path).mpp == mpp
    assert s2p.open_slide(path, mpp=0.7).mpp == 0.7


def test_a_stated_size_finer_than_any_microscope_is_asked_for(tmp_path):
    path = making.write_slide(tmp_path / "slide.tif", PIXELS, 0.05)
    with pytest.raises(s2p.Slide2PixelError, match=r"it says 0\.05 µm.*mpp column"):
        s2p.open_slide(path).require_mpp()
    assert s2p.open_slide(path, mpp=0.05).require_mpp() == 0.05  # as stored results open it
    assert s2p.open_slide(making.write_slide(path, PIXELS, 0.08)).mpp == pytest.approx(0.08)


def assert_same_as_openslide(path):
    slide = s2p.open_slide(path)
    with openslide.OpenSlide(path) as oracle:
        assert (slide.width, slide.height) == oracle.dimensions
        assert [(lv.width, lv.height) for lv in slide.stored_levels] == [*oracle.level_dimensions]
        assert slide.mpp == (float(oracle.properties.get("openslide.mpp-x", 0)) or None)
        x, y = slide.width // 2 - 200, slide.height // 2 - 150
        expected = np.asarray(oracle.read_region((x, y), 0, (400, 300)))[..., :3]
    assert np.abs(slide.read(x, y, 400, 300).astype(int) - expected).mean() < 0.6


def test_svs_agrees_with_openslide(tmp_path):
    assert_same_as_openslide(making.write_svs(tmp_path / "made.svs", making.liver(1003, 802)))


@making.needs_shared
@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "tcga-cr-7395-01a-01-ts1.svs"])
def test_real_svs_agrees_with_openslide(name):
    assert_same_as_openslide(making.SHARED / "slides" / name)


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.9, 0.999])
def test_a_truncated_file_is_refused(tmp_path, share):
    path = making.write_svs(tmp_path / "cut.svs", PIXELS)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(s2p.Slide2PixelError, match=r"cut\.svs is (truncated|not a slide)"):
        s2p.open_slide(path)


def test_pixels_that_cannot_be_decoded_are_an_error_not_white(tmp_path):
    path = making.write_slide(tmp_path / "bad.tif", PIXELS)
    making.spoil_tile(path, 4)
    slide = s2p.open_slide(path)
    assert np.array_equal(slide.read(0, 0, 256, 256), PIXELS[:256, :256])
    with pytest.raises(s2p.Slide2PixelError, match="x=256, y=256"):
        slide.read(0, 0, 512, 512)


def test_a_file_replaced_after_opening_is_not_mixed_with_the_old_one(tmp_path):
    path = making.write_slide(tmp_path / "slide.tif", PIXELS, compression=None)
    slide = s2p.open_slide(path)
    making.write_slide(path, PIXELS[::-1], compression=None)
    with pytest.raises(s2p.Slide2PixelError, match="changed after it was opened"):
        slide.read(0, 0, 9, 9)
