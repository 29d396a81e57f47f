"""A file may hold several scans, smaller copies of one, and labels."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_slide2pixel as s2p
from tests import making
from tests.slides import scanners
from tests.slides.stores import write_zarr

FIRST, SECOND = making.liver(1024, 768), making.liver(512, 512, seed=1)
TILED = {"tile": (256, 256), "photometric": "rgb"}
WRITERS = {
    "a.ome.tif": {"metadata": {"PhysicalSizeX": 0.5}},
    "plain.tif": {"metadata": None, "resolution": (2e4, 2e4), "resolutionunit": 3},
    "no pixel size.tif": {},
}


def opened(path, *images):
    with tifffile.TiffWriter(path) as tiff:
        for image in images:
            tiff.write(image, **TILED, **WRITERS[path.name])
    return s2p.open_slide(path)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("width", "height"), [(512, 384), (256, 192), (400, 300), (90, 500)])
def test_a_second_scene_of_any_size_is_not_passed_over(tmp_path, name, width, height):
    slide = opened(tmp_path / name, FIRST, SECOND[:height, :width])
    assert "holds 2 images" in slide.unscorable
    assert len(slide.stored_levels) == 1


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("method", [Image.NEAREST, Image.LANCZOS])
def test_smaller_copies_are_no_scenes(tmp_path, name, method):
    sizes = [(512, 384), (128, 96), (100, 75)]
    copies = [np.asarray(Image.fromarray(FIRST).resize(size, method)) for size in sizes]
    assert opened(tmp_path / name, FIRST, *copies).unscorable is None


def test_an_unnamed_label_is_no_scene(tmp_path):
    path = making.write_slide(tmp_path / "a.tif", FIRST)
    tifffile.imwrite(path, making.noise(300, 400), append=True, metadata=None)
    assert s2p.open_slide(path).unscorable is None


@pytest.mark.parametrize("side", [512, 300])
def test_a_second_scene_in_a_dicom_series_is_no_level(tmp_path, side):
    scanners.write_dicom_level(tmp_path / "b.dcm", SECOND[:384, :side], 0.5)
    slide = s2p.open_slide(scanners.write_dicom_level(tmp_path / "a.dcm", FIRST, 0.5))
    assert "holds 2 images" in slide.unscorable


def test_a_second_scene_in_an_svs_file_is_no_level(tmp_path):
    path = making.write_svs(tmp_path / "a.svs", FIRST)
    size = {"resolution": (2e4, 2e4), "resolutionunit": 3}
    tifffile.imwrite(path, SECOND[:, :200], append="force", metadata=None, **size, **TILED)
    assert "holds 2 images" in s2p.open_slide(path).unscorable


def test_leica_scenes_lie_on_one_canvas(tmp_path):
    slide = s2p.open_slide(scanners.write_scn(tmp_path / "a.scn", SECOND, [(0, 0), (1024, 256)]))
    assert (slide.unscorable, slide.bounds) == (None, (0, 0, 1536, 768))
    assert np.array_equal(slide.read(1024, 256, 512, 512), SECOND)


def test_zeiss_scenes_lie_on_one_canvas_unless_one_hides_another(tmp_path):
    slide = s2p.open_slide(scanners.write_czi(tmp_path / "a.czi", SECOND, [(0, 0), (1024, 600)]))
    assert slide.unscorable is None
    assert np.array_equal(slide.read(1024, 600, 512, 512), SECOND)
    assert (slide.read(512, 0, 512, 512) == 255).all()
    hidden = s2p.open_slide(scanners.write_czi(tmp_path / "b.czi", SECOND, [(0, 0), (0, 0)]))
    assert "holds 2 images" in hidden.unscorable


@pytest.mark.parametrize("name", ["label", "macro image", "macro mask image", "a.vsi - overview"])
def test_a_zarrs_label_is_never_the_slide(tmp_path, name):
    path = write_zarr(tmp_path / "a.zarr", FIRST, "yxc", inside="0", name=name)
    write_zarr(path, SECOND, "yxc", inside="1", name="a.ndpi")
    slide = s2p.open_slide(path)
    assert slide.unscorable is None
    assert np.array_equal(slide.pyramid[0].compute(), SECOND)
    write_zarr(path, SECOND[:99], "yxc", inside="2", name="a.ndpi #2")
    assert "holds 2 images" in s2p.open_slide(path).unscorable


def test_a_zarr_with_only_a_macro_image_is_not_scored(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", SECOND, "yxc", name="macro image")
    assert "holds no scan" in s2p.open_slide(path).unscorable
