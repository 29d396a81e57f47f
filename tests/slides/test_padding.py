"""Levels whose sizes are rounded up to whole tiles."""

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import napari_slide2pixel as s2p
from napari_slide2pixel.geometry import Box
from tests.slides import scanners


def write_dicom(folder, levels):
    paths = [scanners.write_dicom_level(folder / f"{n}.dcm", levels[n], 0.5 * n) for n in levels]
    return paths[0]


def write_tiff(folder, levels, stated=True):
    with tifffile.TiffWriter(folder / "a.ome.tif") as tiff:
        for factor, pixels in levels.items():
            size = {"resolution": (2e4 / (factor if stated else 1),) * 2, "resolutionunit": 3}
            below = {"subifds": len(levels) - 1} if factor == 1 else {"subfiletype": 1}
            tiff.write(pixels, tile=(256, 256), **size, **below)
    return folder / "a.ome.tif"


def write_unstated_tiff(folder, levels):
    return write_tiff(folder, levels, stated=False)


def write_zarr(folder, levels):
    group, datasets = zarr.open_group(folder / "a.zarr", mode="w"), []
    for factor, pixels in levels.items():
        group.create_array(str(factor), data=pixels, chunks=(512, 512, 3))
        scale = {"type": "scale", "scale": [factor, factor, 1]}
        datasets.append({"path": str(factor), "coordinateTransformations": [scale]})
    group.attrs["multiscales"] = [{"axes": [{"name": a} for a in "yxc"], "datasets": datasets}]
    return folder / "a.zarr"


@pytest.mark.parametrize("write", [write_dicom, write_tiff, write_unstated_tiff, write_zarr])
@pytest.mark.parametrize("height", [1280, 2304])
def test_padding_moves_nothing(tmp_path, write, height):
    pixels = np.full((height, 2304, 3), 240, np.uint8)
    pixels[1024:1152, 2048:2176] = 80
    picture = Image.fromarray(pixels)
    levels = {factor: scanners.padded(np.asarray(picture.reduce(factor))) for factor in (1, 2, 4)}
    slide = s2p.open_slide(write(tmp_path, levels))
    assert slide.unscorable is None
    assert len(slide.stored_levels) == 3 or write is write_unstated_tiff
    overview = slide.read_scaled(Box(0, 0, 2304, height), 2304 // 16, height // 16)
    assert np.abs(overview.astype(int) - picture.reduce(16)).max() <= 12
    for level in slide.pyramid:  # napari places a level by its shape
        expected = picture.reduce(2304 // level.shape[1])
        assert np.abs(np.asarray(level).astype(int) - expected).max() < 160 / 2  # half a pixel
