"""Levels as dask arrays."""

import io
import uuid
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from PIL import Image, ImageCms

from napari_slide2pixel.slides.level import BLOCK, Level


def lazy_arrays(levels: Sequence[Level], profile: bytes | None = None) -> list[da.Array]:
    """Return the levels' stored colours or, given their ICC profile, those colours in sRGB."""
    version = uuid.uuid4().hex  # or napari's cache could show a replaced file's old pixels
    to_srgb = _to_srgb(profile) if profile else None
    return [_lazy_array(level, f"slide-{version}-{n}", to_srgb) for n, level in enumerate(levels)]


def _to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), "RGB", "RGB"
        )
    except ImageCms.PyCMSError:  # damaged, or not for RGB
        return None


def _lazy_array(level: Level, name: str, to_srgb: ImageCms.ImageCmsTransform | None) -> da.Array:
    """Return a level in chunks of about 512 px that end on the file's own tile edges."""
    array: da.Array = da.from_array(
        _ArrayView(level, to_srgb),
        chunks=(_chunk(level.block_height), _chunk(level.block_width), 3),
        name=name,
        meta=np.empty((0, 0, 0), np.uint8),
        fancy=False,
    )
    return array


def _chunk(block: int) -> int:
    return BLOCK if block > 2 * BLOCK else block * max(1, round(BLOCK / block))


class _ArrayView:
    ndim = 3
    dtype = np.dtype(np.uint8)

    def __init__(self, level: Level, to_srgb: ImageCms.ImageCmsTransform | None) -> None:
        self._level, self._to_srgb = level, to_srgb
        self.shape = (level.height, level.width, 3)

    def __getitem__(self, key: tuple[slice, ...]) -> Any:
        (top, bottom, down), (left, right, across) = (
            part.indices(side) for part, side in zip(key, self.shape[:2], strict=False)
        )
        pixels = self._level.read(left, top, max(right - left, 0), max(bottom - top, 0))
        if self._to_srgb and pixels.size:
            pixels = np.array(self._to_srgb.apply(Image.fromarray(pixels)))
        return pixels[(slice(None, None, down), slice(None, None, across), *key[2:])]
