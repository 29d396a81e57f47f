"""One level of a TIFF file, decoded segment by segment."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.slides.colour import Samples
from napari_slide2pixel.slides.jpeg import decode_jpeg_2000, require_sound_jpeg
from napari_slide2pixel.slides.level import BLOCK, StoredLevel

Page = tifffile.TiffPage | tifffile.TiffFrame
JPEG_2000 = (
    COMPRESSION.JPEG2000,
    COMPRESSION.APERIO_JP2000_YCBC,
    COMPRESSION.JPEG_2000_LOSSY,
    COMPRESSION.APERIO_JP2000_RGB,
)


@dataclass(frozen=True)
class _Plane:
    """The segments of one channel, or of all where they are interleaved."""

    path: Path
    modified: int
    offsets: Sequence[int]
    lengths: Sequence[int]

    def read(self, offset: int, length: int) -> bytes:
        with self.path.open("rb") as file:
            if os.fstat(file.fileno()).st_mtime_ns != self.modified:
                raise OSError("the file changed after it was opened")
            file.seek(offset)
            return file.read(length)


class TiffLevel(StoredLevel):
    """One level of a TIFF file. It holds no file handle, so it is safe in threads and forks."""

    def __init__(self, path: Path, pages: Sequence[Page]) -> None:
        """Take one page, or one for each channel."""
        first = pages[0].keyframe
        assert first is not None
        assert first.dtype is not None
        size = first.imagewidth, first.imagelength
        block = (
            (first.tilewidth, first.tilelength) if first.is_tiled else (size[0], first.rowsperstrip)
        )
        segments = ceil_div(size[0], block[0]) * ceil_div(size[1], block[1])
        # Unpacked pixels are often one endless strip, but any of its rows can be read alone.
        self._raw = first.is_final and not first.is_tiled and block[1] > BLOCK
        if self._raw:
            block = (size[0], max(1, BLOCK**2 // size[0]))
        colours = 3 if first.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) else 1
        has_extra = first.samplesperpixel == colours + 1
        alpha = has_extra and EXTRASAMPLE.UNSPECIFIED not in first.extrasamples
        pixel_bytes = first.samplesperpixel * len(pages) * first.dtype.itemsize
        super().__init__(path, size, block, pixel_bytes, alpha=alpha)

        self._palette = first.colormap if first.photometric == PHOTOMETRIC.PALETTE else None
        self.channels = (
            3
            if colours == 3 or self._palette is not None
            else first.samplesperpixel * len(pages) - alpha
        )
        self._decode, self._tables = first.decode, first.jpegtables
        self._is_jpeg = first.compression == COMPRESSION.JPEG
        self._is_jpeg_2000 = first.compression in JPEG_2000
        self._ycbcr = (
            first.compression == COMPRESSION.APERIO_JP2000_YCBC
            or first.photometric == PHOTOMETRIC.YCBCR
        )
        self.is_compressed = first.compression != COMPRESSION.NONE
        self._stored_width, self._columns = size[0], ceil_div(size[0], block[0])
        self._dtype = first.dtype.newbyteorder(first.parent.byteorder)
        separate, *_, self._interleaved = first.shaped
        self._planes = []
        for page in pages:
            file = Path(page.parent.filehandle.path)
            if min(len(page.dataoffsets), len(page.databytecounts)) < separate * segments:
                raise Slide2PixelError(f"{path} is damaged: it lists too few tiles for its size.")
            if np.add(page.dataoffsets, page.databytecounts).max() > file.stat().st_size:
                raise truncated(file)
            for part in (slice(n * segments, (n + 1) * segments) for n in range(separate)):
                offsets, lengths = page.dataoffsets[part], page.databytecounts[part]
                self._planes.append(_Plane(file, file.stat().st_mtime_ns, offsets, lengths))

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(plane.path for plane in self._planes))

    @property
    def is_planar(self) -> bool:
        return len(self._planes) > 1

    def last_segments(self) -> Iterator[bytes]:
        """Yield, for each plane, the segment that lies last in the file."""
        for plane in self._planes:
            last = int(np.argmax(np.add(plane.offsets, plane.lengths)))
            yield plane.read(plane.offsets[last], plane.lengths[last])

    def is_stored(self, column: int, row: int) -> bool:
        index = row * self._columns + column
        return self._raw or any(plane.lengths[index] for plane in self._planes)

    def samples(self, column: int, row: int) -> Samples:
        index = row * self._columns + column
        if self._raw:
            parts = [self._rows(plane, row * self.block_height) for plane in self._planes]
        else:
            parts = [self._segment(plane, index) for plane in self._planes]
        if self._palette is not None:
            return np.asarray(self._palette.T >> 8, np.uint8)[parts[0][..., 0]]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def _segment(self, plane: _Plane, index: int) -> Samples:
        data = plane.read(plane.offsets[index], plane.lengths[index])
        if self._is_jpeg:
            require_sound_jpeg(data, self._tables)
        elif self._is_jpeg_2000:
            return decode_jpeg_2000(data, ycbcr=self._ycbcr)
        return np.asarray(self._decode(data, index, jpegtables=self._tables)[0]).squeeze(0)

    def _rows(self, plane: _Plane, top: int) -> Samples:
        row_bytes = self._stored_width * self._interleaved * self._dtype.itemsize
        rows = min(self.block_height, self.height - top)
        data = plane.read(plane.offsets[0] + top * row_bytes, rows * row_bytes)
        return np.frombuffer(data, self._dtype).reshape(rows, self._stored_width, -1)


def truncated(path: Path) -> Slide2PixelError:
    return Slide2PixelError(
        f"{path} is truncated: it ends before its image does. Copy the slide again."
    )
