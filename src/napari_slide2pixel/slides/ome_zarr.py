"""OME-Zarr 0.4 and 0.5, also as bioformats2raw lays it out."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.slides.colour import Samples, channel_fault
from napari_slide2pixel.slides.level import BLOCK, StoredLevel, share_white
from napari_slide2pixel.slides.pixel_size import in_microns
from napari_slide2pixel.slides.scan import Scan, several_scans_fault


class ZarrLevel(StoredLevel):
    def __init__(self, path: Path, array: "zarr.Array[Any]", axes: list[str], alpha: bool) -> None:
        self._array, self._axes = array, axes
        self.sizes = dict(zip(axes, array.shape, strict=True))
        chunks = dict(zip(axes, array.chunks, strict=True))
        across, down = (chunks[axis] * ceil_div(BLOCK // 2, chunks[axis]) for axis in "xy")
        depth = math.prod(array.chunks) // (chunks["x"] * chunks["y"]) * array.dtype.itemsize
        size = self.sizes["x"], self.sizes["y"]
        super().__init__(path, size, (across, down), depth, alpha=alpha)

    def samples(self, column: int, row: int) -> Samples:
        place = {
            "x": slice(column * self.block_width, (column + 1) * self.block_width),
            "y": slice(row * self.block_height, (row + 1) * self.block_height),
            "c": slice(4 if self.alpha else 3),
        }
        middle = {"z": self.sizes.get("z", 0) // 2}
        block = self._array[tuple(place.get(axis, middle.get(axis, 0)) for axis in self._axes)]
        kept = [axis for axis in self._axes if axis in place]
        return np.atleast_3d(np.transpose(block, [kept.index(a) for a in "yxc" if a in kept]))


def open_zarr(path: Path) -> Scan:
    try:
        return _scan(path)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as e:
        raise Slide2PixelError(
            f"{path} is not an OME-Zarr image of version 0.4 or 0.5, or is damaged ({e!r})."
        ) from e


def _scan(path: Path) -> Scan:
    group, scans = zarr.open_group(path, mode="r"), 1
    if "bioformats2raw.layout" in _metadata(group):
        images = [group[str(number)] for number in range(100) if str(number) in group]
        names = [str(_metadata(each)["multiscales"][0].get("name")).lower() for each in images]
        scans = sum(not name.endswith(("label image", "macro image")) for name in names)
        group = zarr.open_group(path, path="0", mode="r")
    multiscale = _metadata(group)["multiscales"][0]
    axes = [
        "c" if axis.get("type") == "channel" else axis["name"].lower()
        for axis in multiscale["axes"]
    ]
    arrays = [
        zarr.open_array(group.store_path / dataset["path"], mode="r")
        for dataset in multiscale["datasets"]
    ]
    labels = [each.get("label") for each in _metadata(group).get("omero", {}).get("channels", [])]
    alpha = len(labels) == 4 and str(labels[3]).lower() in ("a", "alpha")
    levels = [ZarrLevel(path, array, axes, alpha) for array in arrays]
    if arrays[0].dtype != np.uint8:
        share_white([*levels])

    x, sizes = axes.index("x"), levels[0].sizes
    steps = [
        step["scale"][x]
        for owner in (multiscale, multiscale["datasets"][0])
        for step in owner.get("coordinateTransformations", [])
        if step["type"] == "scale"
    ]
    mpp = in_microns(math.prod(steps), multiscale["axes"][x].get("unit")) if steps else None
    scans *= math.prod(size for axis, size in sizes.items() if axis not in ("c", "z", "y", "x"))
    finest = path / arrays[0].path
    return Scan(
        "OME-Zarr",
        [*levels],
        mpp,
        lambda: sorted(file for file in finest.rglob("*") if file.is_file()),
        several_scans_fault(scans) or channel_fault(sizes.get("c", 1) - alpha),
    )


def _metadata(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)  # 0.5 moved it under this key
