import numpy as np
import pytest
from PIL import Image

import napari_slide2pixel as s2p
from napari_slide2pixel.tissue.mask import find_tissue
from tests import making

PIXELS = np.pad(making.liver(512, 512), ((256, 256), (256, 256), (0, 0)), constant_values=243)


def tissue_of(tmp_path, pixels):
    path = making.write_slide(tmp_path / "a.tif", pixels.astype(np.uint8), compression=None)
    return find_tissue(s2p.open_slide(path)).cells


MISCOLOURED = {
    "YCbCr as RGB": np.asarray(Image.fromarray(PIXELS).convert("YCbCr")),
    "RGB as YCbCr": np.asarray(Image.frombytes("YCbCr", (1024, 1024), PIXELS).convert("RGB")),
    "pink": PIXELS * (1, 0.7, 0.85),
    "yellow": PIXELS * (1, 0.95, 0.6),
    "blue": PIXELS * (0.6, 0.8, 1),
}


@pytest.mark.parametrize("name", MISCOLOURED)
def test_glass_far_from_neutral_is_refused(tmp_path, name):
    with pytest.raises(s2p.Slide2PixelError, match="its glass has the colour"):
        tissue_of(tmp_path, MISCOLOURED[name])


@pytest.mark.parametrize("filler", [0, 255])
def test_a_scanners_filler_does_not_pass_for_the_glass(tmp_path, filler):
    pixels = np.pad(
        MISCOLOURED["YCbCr as RGB"], ((512, 0), (512, 0), (0, 0)), constant_values=filler
    )
    with pytest.raises(s2p.Slide2PixelError, match=r"\(243, 128, 128\)"):
        tissue_of(tmp_path, pixels)


@pytest.mark.parametrize("tint", [(1, 0.92, 0.96), (1, 0.97, 0.85), (0.85, 0.92, 1)], ids=str)
def test_mildly_tinted_glass_is_glass(tmp_path, tint):
    assert tissue_of(tmp_path, PIXELS * tint).mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("glass", [243, 255])
def test_an_even_pool_of_colloid_is_not_glass(tmp_path, glass):
    pixels = np.where((PIXELS == 243).all(axis=-1, keepdims=True), glass, PIXELS)
    pixels[300:700, 300:700] = (240, 160, 205)
    assert tissue_of(tmp_path, pixels).mean() == pytest.approx(0.25, abs=0.02)
