"""OME-Zarr 0.4 and 0.5, also as bioformats2raw lays it out."""

import itertools
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.slides.colour import Samples, channel_fault, rgb_order
from napari_slide2pixel.slides.level import BLOCK, StoredLevel, linked
from napari_slide2pixel.slides.ome_xml import ome_images
from napari_slide2pixel.slides.padding import unpadded
from napari_slide2pixel.slides.pixel_size import in_microns
from napari_slide2pixel.slides.scan import Scan, label_fault, names_no_scan, several_scans_fault


class ZarrLevel(StoredLevel):
    """One level of an OME-Zarr image, read chunk by chunk."""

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


@dataclass(frozen=True)
class _Image:
    name: str
    multiscale: Any
    channels: list[Any]
    arrays: list["zarr.Array[Any]"]

    @property
    def axes(self) -> list[str]:
        return [
            "c" if axis.get("type") == "channel" else axis["name"].lower()
            for axis in self.multiscale["axes"]
        ]

    @property
    def area(self) -> int:
        return math.prod(self.arrays[0].shape[self.axes.index(axis)] for axis in "xy")


def _scan(path: Path) -> Scan:
    images = _images(path)
    scans = [image for image in images if not names_no_scan(image.name)]
    main = max(scans or images, key=lambda image: image.area)
    axes, arrays, multiscale = main.axes, main.arrays, main.multiscale
    labels = [channel.get("label") for channel in main.channels]
    alpha = len(labels) == 4 and str(labels[3]).lower() in ("a", "alpha")
    order = rgb_order(labels, [_colour(channel) for channel in main.channels])
    levels = [ZarrLevel(path, array, axes, alpha) for array in arrays]

    x, sizes = axes.index("x"), levels[0].sizes
    scales = [_scales(dataset, x) for dataset in multiscale["datasets"]]
    steps = _scales(multiscale, x) + scales[0]
    mpp = in_microns(math.prod(steps), multiscale["axes"][x].get("unit")) if steps else None
    own_levels = {array.path for array in arrays}  # a second pyramid may be built on them
    count = 1 + sum(scan.arrays[0].path not in own_levels for scan in scans)
    count *= math.prod(size for axis, size in sizes.items() if axis not in ("c", "z", "y", "x"))
    fault = several_scans_fault(count) or channel_fault(sizes.get("c", 1) - alpha)
    finest = path / arrays[0].path
    return Scan(
        "OME-Zarr",
        linked(unpadded(levels, [math.prod(each) for each in scales]), arrays[0].dtype, order),
        mpp,
        lambda: sorted(file for file in finest.rglob("*") if file.is_file()),
        label_fault(main.name) or fault,
        plane=sizes.get("z", 1) // 2,
    )


def _images(path: Path) -> list[_Image]:
    root = zarr.open_group(path, mode="r")
    groups, names = [root], []
    if "bioformats2raw.layout" in _metadata(root):
        numbers = sorted((part.name for part in path.iterdir() if part.name.isdecimal()), key=int)
        groups = [zarr.open_group(path, path=number, mode="r") for number in numbers]
        names = _names_in_ome_xml(path / "OME" / "METADATA.ome.xml")
    if len(names) != len(groups):
        names = [""] * len(groups)
    return [
        _Image(
            name if names_no_scan(name) else str(multiscale.get("name", "")),
            multiscale,
            _metadata(group).get("omero", {}).get("channels", []),
            [
                zarr.open_array(group.store_path / dataset["path"], mode="r")
                for dataset in multiscale["datasets"]
            ],
        )
        for group, name in zip(groups, names, strict=True)
        for multiscale in _metadata(group)["multiscales"]
    ]


def _names_in_ome_xml(file: Path) -> list[str]:
    try:
        return [image.get("Name", "") for image in ome_images(file.read_bytes())]
    except OSError:
        return []


def _scales(owner: Any, axis: int) -> list[float]:
    steps = owner.get("coordinateTransformations", [])
    return [step["scale"][axis] for step in steps if step["type"] == "scale"]


def _colour(channel: Any) -> int | None:
    found = re.match("#?([0-9a-f]{6})", str(channel.get("color")), re.IGNORECASE)
    return int(found[1], 16) if found else None


def _metadata(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)  # 0.5 moved it under this key
