import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

import napari_slide2pixel as s2p
from napari_slide2pixel.plugin.canvas.layer_data import slide_layer_data
from tests import making
from tests.slides import scanners
from tests.slides.stores import write_zarr

PIXELS = making.liver(512, 512).copy()
PIXELS[:128] = 243
NAMES, COLOURS = np.array(["Red", "Green", "Blue"]), np.array(["FF0000", "00FF00", "0000FF"])


def whole(path):
    return s2p.open_slide(path).read(0, 0, 512, 512)


@pytest.mark.parametrize("order", [[2, 1, 0], [1, 2, 0]], ids=["BGR", "GBR"])
@pytest.mark.parametrize("by_name", [True, False])
def test_channels_are_put_in_order(tmp_path, order, by_name):
    planes = np.moveaxis(PIXELS, -1, 0)[order]
    if by_name:
        ome, omero = {"Name": NAMES[order].tolist()}, [{"label": n} for n in NAMES[order].tolist()]
    else:
        ome = {
            "Color": [int.from_bytes(bytes.fromhex(f"{c}FF"), signed=True) for c in COLOURS[order]]
        }
        omero = [{"color": colour} for colour in COLOURS[order].tolist()]
    metadata = {"axes": "CYX", "Channel": ome}
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, photometric="minisblack", metadata=metadata)
    write_zarr(tmp_path / "a.zarr", planes, "cyx", channels=omero)
    assert np.array_equal(whole(tmp_path / "a.ome.tif"), PIXELS)
    assert np.array_equal(whole(tmp_path / "a.zarr"), PIXELS)


@pytest.mark.parametrize("gain", [4.3, 17, 21, 68])
def test_glass_just_past_the_cameras_range_is_white(tmp_path, gain):
    samples = (np.minimum(PIXELS, 243) * float(gain)).astype(np.uint16)
    path = making.write_slide(tmp_path / "a.tif", samples)
    assert np.abs(whole(path).astype(int) - np.minimum(PIXELS, 243)).max() <= 2


def test_ycbcr_jpeg_2000_in_dicom_is_turned_into_rgb(tmp_path):
    path = scanners.write_dicom_level(tmp_path / "a.dcm", PIXELS, 0.5, ycbcr=True)
    assert np.abs(whole(path).astype(int) - PIXELS).max() <= 3


def write_with_profile(path, pixels, profile):
    if path.suffix == ".dcm":
        image, optics = pydicom.dcmread(scanners.write_dicom(path, pixels)), pydicom.Dataset()
        optics.ICCProfile = profile
        image.OpticalPathSequence = [optics]
        image.save_as(path)
    elif path.suffix in (".png", ".jpg"):
        Image.fromarray(pixels).save(path, icc_profile=profile, quality=100)
    elif path.suffix == ".svs":
        making.write_svs(path, pixels, iccprofile=profile, compression="zlib")
    else:
        making.write_slide(path, pixels, iccprofile=profile)
    return s2p.open_slide(path)


def shown(slide):
    data, options, _ = slide_layer_data(slide)
    return np.asarray(data[0] if options["multiscale"] else data)


@pytest.mark.parametrize("name", ["a.tif", "a.svs", "a.dcm", "a.png", "a.jpg"])
def test_only_the_viewer_applies_a_colour_profile(tmp_path, name):
    pink = np.full((512, 512, 3), (226, 150, 190), np.uint8)
    slide = write_with_profile(tmp_path / name, pink, imagecodecs.cms_profile("adobergb"))
    assert np.abs(shown(slide) - (249, 151, 193)).max() <= 2
    for stored in (slide.read(0, 0, 512, 512), np.asarray(slide.pyramid[0])):
        assert np.abs(stored.astype(int) - pink).max() <= 1


def test_a_damaged_profile_leaves_the_stored_colours(tmp_path):
    assert np.array_equal(shown(write_with_profile(tmp_path / "a.tif", PIXELS, b"?" * 200)), PIXELS)
