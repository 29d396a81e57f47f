"""OME-Zarr 0.4 and 0.5, also as bioformats2raw lays it out."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.slides.colour import Samples, channel_fault
from napari_slide2pixel.slides.level import BLOCK, StoredLevel, linked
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

    def is_stored(self, column: int, row: int) -> bool:
        if self.sizes.get("c") != 3:  # fluorescence is black where nothing is stored
            return True
        sides = self._array.shards or self._array.chunks
        spans = [
            range(part.start // side, ceil_div(min(part.stop, size), side))
            for part, side, size in zip(
                self._place(column, row), sides, self._array.shape, strict=True
            )
        ]
        keys = map(self._array.metadata.encode_chunk_key, itertools.product(*spans))
        return any((self.path / self._array.path / key).exists() for key in keys)

    def samples(self, column: int, row: int) -> Samples:
        order = [self._axes.index(axis) for axis in "yxc" if axis in self._axes]
        block = np.moveaxis(
            np.asarray(self._array[self._place(column, row)]), order, range(len(order))
        )
        block = block.reshape(*block.shape[:2], -1)
        # zarr reads a lost chunk as its fill value, and each channel may have its own chunks.
        means = np.abs(block[::8, ::8].mean(axis=(0, 1)) - (self._array.fill_value or 0))
        present = means[means > 0]
        if len(means) == 3 and 0 < len(present) < 3 and present.min() > self.white / 3:
            raise ValueError("one of their colours is missing")
        return block

    def _place(self, column: int, row: int) -> tuple[slice, ...]:
        middle = self.sizes.get("z", 0) // 2
        parts = {
            "x": slice(column * self.block_width, (column + 1) * self.block_width),
            "y": slice(row * self.block_height, (row + 1) * self.block_height),
            "c": slice(0, 4 if self.alpha else 3),
            "z": slice(middle, middle + 1),
        }
        return tuple(parts.get(axis, slice(0, 1)) for axis in self._axes)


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
        linked(levels, arrays[0].dtype),
        mpp,
        lambda: sorted(file for file in finest.rglob("*") if file.is_file()),
        several_scans_fault(scans) or channel_fault(sizes.get("c", 1) - alpha),
    )


def _metadata(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)  # 0.5 moved it under this key
