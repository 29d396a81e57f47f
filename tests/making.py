"""Slides, annotations and studies that the tests make for themselves."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from safetensors.torch import save_file

from napari_slide2pixel.demo.liver import Stain, blob, draw_liver

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared real data are absent")

TILE = 128
"""The test model's tile. It is small to be quick; the encoder and its weights are the real ones."""
SMALL_ENCODER = "timm/resnet18.a1_in1k"
"""For tests of training itself, whose time goes with the square of the channels."""
GLASS = 244
FOCUS = blob(np.random.default_rng(0), 3.5 * TILE, 1.5 * TILE, 42)
"""The necrosis on the unseen slide, inside the tile at (3, 1)."""


def write_slide(path, pixels, mpp=0.5, levels=(1,), **options):
    options = {"tile": (256, 256), "compression": "zlib", "metadata": None} | options
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        for factor in levels:
            level = pixels if factor == 1 else np.asarray(Image.fromarray(pixels).reduce(factor))
            size = {"resolution": (1e4 / mpp / factor,) * 2, "resolutionunit": 3} if mpp else {}
            tiff.write(level, subfiletype=int(factor > 1), **size, **options)
    return path


def write_svs(path, pixels, mpp="0.5", **options):
    header = f"Aperio Image Library\nmade for a test|AppMag = 20|MPP = {mpp}"
    options = {"tile": (240, 240), "compression": "jpeg", "metadata": None} | options
    picture = Image.fromarray(pixels)
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, description=header, **options)
        tiff.write(np.asarray(picture.reduce(16)), description="Aperio Image", metadata=None)
        quarter = picture.resize((picture.width // 4, picture.height // 4), Image.BOX)
        tiff.write(np.asarray(quarter), description="Aperio Image", **options)
    return path


def spoil_tile(path, index, keep=0.0):
    """Zero a tile of level 0 but for the first share of its bytes, as a failed copy would."""
    with tifffile.TiffFile(path) as tiff:
        offset, length = tiff.pages[0].dataoffsets[index], tiff.pages[0].databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset + int(keep * length))
        file.write(bytes(length - int(keep * length)))


def write_geojson(path, *shapes):
    """Take (geometry, class name) pairs."""
    features = [
        {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"classification": {"name": name}},
        }
        for shape, name in shapes
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def liver(width, height, foci=(), seed=0, section=None):
    section = section or shapely.box(-9, -9, width + 9, height + 9)
    rng = np.random.default_rng(seed)
    return draw_liver(rng, (width, height), section, list(foci), Stain(1, 1).varied(rng, 0.03))


def with_infiltrate(pixels, *foci, seed=0):
    """Return a slide with a second lesion, which is plain to see: crowded dark nuclei."""
    height, width = pixels.shape[:2]
    dots = np.random.default_rng(seed).random((height // 4, width // 4)) < 0.4
    inside = shapely.contains_xy(shapely.union_all(foci), *np.mgrid[:height, :width][::-1])
    is_dark = np.kron(dots, np.ones((4, 4), bool)) & inside
    return np.where(is_dark[..., None], np.uint8((75, 45, 125)), pixels)


def unseen_pixels():
    """Return 4 x 3 tiles of tissue with one focus, and a strip of glass to the right."""
    pixels = np.full((3 * TILE + 7, 5 * TILE + 21, 3), GLASS, np.uint8)
    pixels[: 3 * TILE, : 4 * TILE] = liver(4 * TILE, 3 * TILE, [FOCUS], seed=999)
    return pixels


def noise(width, height, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def write_study(folder, studies=4):
    """Write ten slides of four tiles for each study, and return the manifest."""
    rng = np.random.default_rng(0)
    lines = ["slide,label,study,dose,annotations"]
    (folder / "slides").mkdir(parents=True)
    for number in range(10 * studies):
        name, dose = f"{number:05d}", ("Control", "Low", "High")[number % 10 * 3 // 10]
        x, y = (rng.integers(2, size=2) + 0.5) * TILE
        foci = [blob(rng, x, y, rng.uniform(34, 48))] if number % 10 >= 6 else []
        write_slide(folder / f"slides/{name}.tif", liver(2 * TILE, 2 * TILE, foci, seed=number))
        outlines = f"slides/{name}.geojson" if foci else ""
        if foci:
            write_geojson(folder / outlines, (foci[0], "Necrosis"))
        lines.append(f"slides/{name}.tif,{len(foci)},S{number // 10},{dose},{outlines}")
    (folder / "manifest.csv").write_text("\n".join(lines) + "\n")
    return folder / "manifest.csv"


def build_colon_study(folder):
    tool = SHARED.parent / "tools" / "build_study.py"
    subprocess.run([sys.executable, tool, folder], check=True)
    return folder / "manifest.csv"


ZOO_CONFIG = {
    "spec_version": "1.0",
    "architecture": "resnet18",
    "num_classes": 3,
    "class_names": ["Other", "Stroma", "Tumor"],
    "patch_size_pixels": 350,
    "spacing_um_px": 0.25,
    "transform": [
        {"name": "Resize", "arguments": {"size": 99}},
        {"name": "ToTensor"},
        {"name": "Normalize", "arguments": {"mean": [0.7, 0.6, 0.7], "std": [0.1, 0.2, 0.1]}},
    ],
}


def write_zoo_model(folder, network):
    folder.mkdir(exist_ok=True)
    save_file(network.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(ZOO_CONFIG))
