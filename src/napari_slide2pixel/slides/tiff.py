"""SVS and other TIFF slides, decoded segment by segment with tifffile."""

import os
import struct
from pathlib import Path

import numpy as np
import tifffile

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Pixels, ceil_div
from napari_slide2pixel.slides.level import WHITE, Level
from napari_slide2pixel.slides.pixel_size import tiff_pixel_size
from napari_slide2pixel.slides.scan import Scan


class TiffLevel(Level):
    """Holds no file handle, so that it is safe in threads and after a fork."""

    def __init__(self, path: Path, page: tifffile.TiffPage) -> None:
        width, height = page.imagewidth, page.imagelength
        block = (page.tilewidth, page.tilelength) if page.is_tiled else (width, page.rowsperstrip)
        super().__init__(width, height, *block)
        self._path, self._modified = path, path.stat().st_mtime_ns
        self._decode, self._tables = page.decode, page.jpegtables
        self._offsets, self._lengths = page.dataoffsets, page.databytecounts

    def decode(self, column: int, row: int) -> Pixels:
        index = row * ceil_div(self.width, self.block_width) + column
        try:
            if not self._lengths[index]:  # never scanned
                return np.full((self.block_height, self.block_width, 3), WHITE, np.uint8)
            with self._path.open("rb") as file:
                if os.fstat(file.fileno()).st_mtime_ns != self._modified:
                    raise OSError("the file changed after it was opened")
                file.seek(self._offsets[index])
                data = file.read(self._lengths[index])
            return np.asarray(self._decode(data, index, jpegtables=self._tables)[0]).squeeze(0)
        except (OSError, RuntimeError, ValueError, IndexError) as error:
            raise Slide2PixelError(
                f"{self._path} is damaged: its pixels at x={column * self.block_width}, "
                f"y={row * self.block_height} of the {self.width} px wide level cannot be decoded "
                f"({error}). Copy or scan the slide again."
            ) from error


def open_tiff(path: Path) -> Scan:
    try:
        with tifffile.TiffFile(path) as tiff:
            if _is_cut_short(tiff):
                raise Slide2PixelError(
                    f"{path} is truncated: it ends before its image does. Copy the slide again."
                )
            pages = [level.keyframe for level in tiff.series[0].levels]
            if pages[0].shape[2:] != (3,) or pages[0].dtype != np.uint8:
                raise Slide2PixelError(f"{path} is not an 8-bit RGB image.")
            return Scan(
                "Aperio SVS" if tiff.is_svs else "TIFF",
                [TiffLevel(path, page) for page in pages],
                tiff_pixel_size(tiff, pages[0]),
                [path],
            )
    except (ValueError, IndexError, KeyError, TypeError, RuntimeError, struct.error) as error:
        raise Slide2PixelError(
            f"{path} is not a slide, or is damaged: it cannot be read as TIFF ({error})."
        ) from error


def _is_cut_short(tiff: tifffile.TiffFile) -> bool:
    size = tiff.filehandle.size
    if not tiff.pages:
        return True
    for page in tiff.pages:
        if np.add(page.dataoffsets, page.databytecounts).max() > size:
            return True
    # tifffile stops quietly at a link to a page past the end of the file.
    tiff.filehandle.seek(tiff.pages.next_page_offset or size)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize))
