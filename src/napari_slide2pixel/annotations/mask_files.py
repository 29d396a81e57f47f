"""A mask image's pixels, block by block, so that a full-size one never fills the memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

from napari_slide2pixel.errors import Slide2PixelError

PNG_START, TIFF_STARTS = b"\x89PNG", (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_PIXELS, MOST_BYTES_AT_ONCE = 5 * 10**10, 10**9
BLOCK = 512

Block = tuple[int, int, NDArray[Any]]
"""x, y, and pixels as (rows, columns, samples)."""


@dataclass(frozen=True)
class MaskFile:
    """An open mask image: its size, its colours, and its pixels block by block."""

    width: int
    height: int
    blocks: Iterator[Block]
    has_colours: bool
    """Whether the samples are red, green and blue, where otherwise the first is a label."""
    palette: NDArray[np.uint8] | None = None


@contextmanager
def opened_mask(path: Path) -> Iterator[MaskFile]:
    with path.open("rb") as file:
        is_png = file.read(4) == PNG_START
    if is_png:
        with PngImageFile(path) as image:  # Image.open has a lower limit of its own
            yield _png(path, image)
    else:
        with tifffile.TiffFile(path) as tiff:
            yield _tiff(path, tiff)


def _png(path: Path, image: PngImageFile) -> MaskFile:
    width, height = image.size
    _require_room(path, width * height * (1 if image.mode in ("1", "L", "P") else 4))
    blocks = (
        (x, y, np.asarray(image.crop((x, y, min(x + BLOCK, width), min(y + BLOCK, height)))))
        for y in range(0, height, BLOCK)
        for x in range(0, width, BLOCK)
    )
    colours = image.getpalette() if image.mode == "P" else None
    return MaskFile(
        width,
        height,
        ((x, y, np.atleast_3d(pixels)) for x, y, pixels in blocks),
        image.mode in ("RGB", "RGBA"),
        np.array(colours, np.uint8).reshape(-1, 3) if colours else None,
    )


def _tiff(path: Path, tiff: tifffile.TiffFile) -> MaskFile:
    """Open a TIFF mask at its finest level. The others blend labels, and lose small lesions."""
    series = tiff.series[0]
    page = series.keyframe
    width, height, samples = page.imagewidth, page.imagelength, page.samplesperpixel
    has_colours = samples in (3, 4) and page.photometric != tifffile.PHOTOMETRIC.MINISBLACK
    if series.size != width * height * samples or (samples > 1 and not has_colours):
        raise Slide2PixelError(f"{path} has several planes or channels. Save a mask with one.")
    if has_colours and page.dtype != np.uint8:
        raise Slide2PixelError(f"{path} has colours of over 8 bits. Save the mask with 8.")
    if width * height > MOST_PIXELS:
        raise Slide2PixelError(f"{path} is past the limit of {MOST_PIXELS:,} pixels for a mask.")
    if np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size:
        raise ValueError("it is cut off")
    if page.is_memmappable or page.shaped[0] > 1:
        if not page.is_memmappable:
            _require_room(path, page.nbytes)
        whole = page.asarray(out="memmap" if page.is_memmappable else None).reshape(page.shaped)
        blocks = _cut(0, 0, np.moveaxis(whole, 0, -1).reshape(height, width, samples))
    else:
        _require_room(path, int(np.prod(page.chunks)) * page.nbytes // page.size)
        blocks = _tiles(page) if page.is_tiled else _strips(page)
    palette = None
    if page.colormap is not None:
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    return MaskFile(width, height, blocks, has_colours, palette)


def _segments(page: tifffile.TiffPage) -> Iterator[Block]:
    """Yield the tiles or strips in turn. Most repeat the one before, and are not decoded again."""
    handle, across = page.parent.filehandle, page.chunked[1] if page.is_tiled else 1
    rows, columns = page.chunks[:2] if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    blank = np.broadcast_to(np.zeros((), page.dtype), (rows, columns, page.samplesperpixel))
    last, pixels = b"", blank
    for index, (offset, count) in enumerate(
        zip(page.dataoffsets, page.databytecounts, strict=True)
    ):
        handle.seek(offset)
        if (data := handle.read(count)) != last:
            decoded = page.decode(data or None, index, jpegtables=page.jpegtables)[0]
            last, pixels = data, blank if decoded is None else decoded[0]  # a sparse file has gaps
        x, y = index % across * columns, index // across * rows
        yield x, y, pixels[: page.imagelength - y, : page.imagewidth - x]


def _tiles(page: tifffile.TiffPage) -> Iterator[Block]:
    return (block for tile in _segments(page) for block in _cut(*tile))


def _strips(page: tifffile.TiffPage) -> Iterator[Block]:
    """Yield a TIFF's strips stacked into blocks, since one may be a single row high."""
    band, top = [], 0
    for _, y, strip in _segments(page):
        band.append(strip)
        if (bottom := y + len(strip)) - top >= BLOCK // 2 or bottom == page.imagelength:
            yield from _cut(0, top, np.concatenate(band) if band[1:] else strip)
            band, top = [], bottom


def _cut(x: int, y: int, pixels: NDArray[Any]) -> Iterator[Block]:
    for top in range(0, pixels.shape[0], BLOCK):
        for left in range(0, pixels.shape[1], BLOCK):
            yield x + left, y + top, pixels[top : top + BLOCK, left : left + BLOCK]


def _require_room(path: Path, size: int) -> None:
    if size > MOST_BYTES_AT_ONCE:
        raise Slide2PixelError(
            f"{path} is past the limit of {MOST_BYTES_AT_ONCE // 10**6:,} MB of pixels that are "
            "unpacked at once. Save the mask as a tiled TIFF, or at a larger downsample."
        )
