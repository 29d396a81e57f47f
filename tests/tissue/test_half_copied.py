"""A copy that stopped has the file's length, and zeros from there on."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_slide2pixel as s2p
from napari_slide2pixel.tissue.mask import find_tissue
from tests import making
from tests.slides import scanners

LIVER = making.liver(768, 768)
ON_GLASS = np.pad(LIVER[:512, :512], ((128, 128), (128, 128), (0, 0)), constant_values=243)
LAYOUTS = {
    "tiles": {},
    "one strip": {"tile": None},
    "a strip a row": {"tile": None, "rowsperstrip": 1},
    "planar tiles": {"planarconfig": "separate"},
    "planar strips": {"planarconfig": "separate", "tile": None, "rowsperstrip": 32},
    "pyramid": {"levels": (1, 4)},
    "16-bit": {},
    "alpha": {},
    "packbits": {"compression": "packbits"},
    "one LZW strip": {"compression": "lzw", "tile": None, "rowsperstrip": 768},
}


def written(folder, layout, pixels):
    if "planar" in layout:
        pixels = np.moveaxis(pixels, -1, 0)
    elif layout == "16-bit":
        pixels = pixels * np.uint16(257)
    elif layout == "alpha":
        pixels = np.dstack([pixels, pixels.any(axis=-1) * np.uint8(255)])
    options = {"compression": None, "photometric": "rgb"} | LAYOUTS[layout]
    return making.write_slide(folder / "a.tif", pixels, **options)


def zero_from(path, start):
    data = path.read_bytes()
    path.write_bytes(data[:start].ljust(len(data), b"\0"))


def assert_refused(path):
    with pytest.raises(s2p.Slide2PixelError, match=r"damaged|truncated"):
        find_tissue(s2p.open_slide(path))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("pixels", [LIVER, ON_GLASS], ids=["all tissue", "on glass"])
def test_a_copy_that_stopped_anywhere_is_not_scored(tmp_path, layout, pixels):
    path = written(tmp_path, layout, pixels)
    find_tissue(s2p.open_slide(path))
    for share in (0.97, 0.92, 0.8, 0.5, 0.31, 0.05):
        zero_from(path, int(share * path.stat().st_size))
        assert_refused(path)


@pytest.mark.parametrize("layout", ["tiles", "a strip a row", "planar tiles"])
def test_a_copy_that_stopped_between_two_segments_is_not_scored(tmp_path, layout):
    path = written(tmp_path, layout, LIVER)
    with tifffile.TiffFile(path) as tiff:
        offsets = tiff.pages[0].dataoffsets
    for share in (0.9, 2 / 3, 0.5):
        zero_from(path, offsets[int(share * len(offsets))])
        assert_refused(path)


def test_white_glass_is_not_taken_for_transparent_fill(tmp_path):
    path = written(tmp_path, "alpha", np.where(ON_GLASS == 243, 255, ON_GLASS))
    zero_from(path, path.stat().st_size // 3)
    assert_refused(path)


def test_a_half_copied_dicom_file_is_not_scored(tmp_path):
    path = scanners.write_dicom(tmp_path / "a.dcm", LIVER[:512, :512])
    zero_from(path, path.stat().st_size * 2 // 3)
    assert_refused(path)


@pytest.mark.parametrize("layout", ["tiles", "one strip", "planar tiles"])
def test_a_copy_that_stopped_in_tissue_inside_black_fill_is_not_scored(tmp_path, layout):
    path = written(tmp_path, layout, np.where(ON_GLASS == 243, 0, ON_GLASS))
    with tifffile.TiffFile(path) as tiff:
        zero_from(path, tiff.pages[0].dataoffsets[0] + LIVER.size // 2 + 3 * 400)
    assert_refused(path)


@settings(max_examples=25)
@given(
    st.sampled_from(sorted(LAYOUTS)), st.integers(200, 560), st.integers(150, 200), st.booleans()
)
def test_black_fill_around_the_tissue_is_no_damage(tmp_path_factory, layout, at, radius, is_round):
    y, x = np.abs(np.mgrid[:768, :768] - at)
    inside = (np.hypot(x, y) if is_round else np.maximum(x, y)) < radius
    path = written(tmp_path_factory.mktemp("fill"), layout, LIVER * inside[..., None])
    assert find_tissue(s2p.open_slide(path)).cells.mean() > 0.6 * inside.mean()


@pytest.mark.parametrize("layout", ["tiles", "one strip", "planar tiles"])
def test_a_black_band_below_the_glass_is_no_damage(tmp_path, layout):
    pixels = ON_GLASS.copy()
    pixels[700:] = 0
    tissue = find_tissue(s2p.open_slide(written(tmp_path, layout, pixels)))
    assert tissue.cells.sum() == pytest.approx(32**2, rel=0.1)
