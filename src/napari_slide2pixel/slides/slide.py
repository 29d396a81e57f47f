"""A slide, whatever its file format."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.hashes import file_digests
from napari_slide2pixel.files.storage import StrPath, digest
from napari_slide2pixel.geometry import Box, Pixels, Tile
from napari_slide2pixel.slides import pixel_size
from napari_slide2pixel.slides.backends import open_scan
from napari_slide2pixel.slides.formats import ZARR_INDEX_FILES, slide_name
from napari_slide2pixel.slides.reduced import complete_pyramid
from napari_slide2pixel.slides.scan import Scan

if TYPE_CHECKING:
    import dask.array as da


class Slide:
    """A whole-slide image whose pixels are read on demand. `open_slide` makes one.

    It is safe to read from many threads. It is pickled as its path and settings.

    Attributes:
        path: The slide's file, or its folder for OME-Zarr.
        format: The name of the file format.
        width: The width in level-0 pixels.
        height: The height in level-0 pixels.
        mpp: The size of a level-0 pixel in µm, or None where the file gives no plausible value.
        bounds: The part that was scanned, as a `Box`.
        cropped: Whether the user's QuPath project crops this slide to its scanned part.
        plane: The focal plane that is read, counted from 0.
        unscorable: Why the slide can only be viewed, or None.
    """

    def __init__(self, path: Path, scan: Scan, mpp: float | None, cropped: bool = True) -> None:
        self.path, self.format = path, scan.format
        self.cropped = cropped
        self.width, self.height = scan.levels[0].width, scan.levels[0].height
        self.mpp = mpp or pixel_size.if_believable(scan.mpp)
        self.bounds = scan.bounds or Box(0, 0, self.width, self.height)
        self.stored_levels, self.stage, self.unscorable = scan.levels, scan.stage, scan.unscorable
        self.plane = scan.plane
        self._scan = scan
        self._levels, self._downsamples = complete_pyramid(scan.levels)

    def __repr__(self) -> str:
        return f"Slide({self.path.name!r}, {self.width} x {self.height} px, mpp={self.mpp})"

    def __reduce__(self) -> tuple[Callable[[Path], "Slide"], tuple[Path]]:
        return partial(open_slide, mpp=self.mpp, cropped=self.cropped), (self.path,)

    @property
    def name(self) -> str:
        """The file's name without its extension."""
        return slide_name(self.path)

    @property
    def qupath_origin(self) -> tuple[int, int]:
        """The level-0 pixel that is (0, 0) in QuPath."""
        return self.bounds[:2] if self.cropped else (0, 0)

    @cached_property
    def content_hash(self) -> str:
        """A hash of the files that hold the pixels. They are read whole once, and then known."""
        return digest(*file_digests(list(self._scan.files())))

    @cached_property
    def pyramid(self) -> list["da.Array"]:
        """The resolution levels as dask arrays: uint8 RGB of shape (height, width, 3).

        The finest comes first, and the last is at most 2048 px long.
        """
        from napari_slide2pixel.slides.pyramid import lazy_arrays

        return lazy_arrays(self._levels)

    @cached_property
    def display_pyramid(self) -> list["da.Array"]:
        """The same levels for display: converted to sRGB, where the file has an ICC profile."""
        from napari_slide2pixel.slides.pyramid import lazy_arrays

        profile = self._scan.profile()
        return lazy_arrays(self._levels, profile) if profile else self.pyramid

    def require_fully_copied(self) -> None:
        """Check that the file is not an unfinished copy.

        Raises:
            Slide2PixelError: Its pixel data end in zeros.
        """
        if self._scan.is_half_copied():
            raise Slide2PixelError(
                f"{self.path} is damaged: its pixels give way to zeros, as in a copy that was "
                "not finished. Copy the slide again."
            )

    def require_mpp(self) -> float:
        """Return the pixel size in µm, after checking that the slide can be scored.

        Raises:
            Slide2PixelError: The pixel size is unknown, or the image is one that can only be
                viewed, such as fluorescence.
        """
        if self.unscorable:
            raise Slide2PixelError(f"{self.path} cannot be scored: it {self.unscorable}.")
        if self.mpp is None:
            stated = f" (it says {self._scan.mpp:.4g} µm per pixel)" if self._scan.mpp else ""
            raise Slide2PixelError(
                f"{self.path} has no usable pixel size{stated}. Give it in µm per pixel, about 0.5 "
                "for a 20x scan, for example in an mpp column of the manifest.",
                "mpp",
            )
        return self.mpp

    def read(self, x: int, y: int, width: int, height: int) -> Pixels:
        """Read a rectangle at full resolution.

        Args:
            x: The left edge, in level-0 pixels.
            y: The top edge, in level-0 pixels.
            width: The number of columns.
            height: The number of rows.

        Returns:
            uint8 RGB of shape (height, width, 3). What lies outside the scan is white.

        Raises:
            Slide2PixelError: The pixels cannot be decoded.
        """
        return self._levels[0].read(int(x), int(y), int(width), int(height))

    def read_tile(self, tile: Tile, side: int) -> Pixels:
        """Read a tile at a model's tile size, resampled with a Lanczos filter if need be.

        Args:
            tile: The square to read.
            side: The side of the result, in pixels.

        Returns:
            uint8 RGB of shape (side, side, 3).
        """
        if tile.size == side:
            return self.read(*tile.box)
        # A stored level may be a pixel off, so only one twice as fine as needed will do.
        return self._resample(tile.box, side, side, tile.size / side / 2, Image.Resampling.LANCZOS)

    def read_scaled(self, box: Box, width: int, height: int) -> Pixels:
        """Read a rectangle at reduced size, from the coarsest level that is fine enough.

        Args:
            box: The rectangle, in level-0 pixels.
            width: The number of columns in the result.
            height: The number of rows in the result.

        Returns:
            uint8 RGB of shape (height, width, 3).
        """
        return self._resample(box, width, height, box.width / width * 1.05, Image.Resampling.BOX)

    def thumbnail(self, longest_side: int) -> Pixels:
        """Read the whole slide at reduced size.

        Args:
            longest_side: The most pixels along either side. A smaller slide is not enlarged.

        Returns:
            uint8 RGB of shape (height, width, 3).
        """
        shrink = max(1.0, self.width / longest_side, self.height / longest_side)
        width, height = (max(1, round(side / shrink)) for side in (self.width, self.height))
        return self.read_scaled(Box(0, 0, self.width, self.height), width, height)

    def _resample(
        self, box: Box, width: int, height: int, max_downsample: float, method: Image.Resampling
    ) -> Pixels:
        index = max(n for n, d in enumerate(self._downsamples) if n == 0 or d[0] <= max_downsample)
        across, down = self._downsamples[index]
        left, top = box.x / across, box.y / down
        right, bottom = (box.x + box.width) / across, (box.y + box.height) / down
        x, y = math.floor(left), math.floor(top)
        pixels = self._levels[index].read(x, y, math.ceil(right) - x, math.ceil(bottom) - y)
        window = (left - x, top - y, right - x, bottom - y)
        return np.asarray(Image.fromarray(pixels).resize((width, height), method, window))


def open_slide(path: StrPath, *, mpp: float | None = None, cropped: bool = True) -> Slide:
    """Open a slide without reading its pixels.

    Args:
        path: A slide file, or an OME-Zarr folder.
        mpp: The pixel size in µm, in place of the file's own. A 20x scan has about 0.5.
        cropped: Pass False if your QuPath project does not crop the slide to its scanned part.
            GeoJSON is then read and written from the corner of the whole scan.

    Returns:
        The slide.

    Raises:
        Slide2PixelError: The file is missing, damaged or of a format that is not read, or `mpp` is
            not a plausible pixel size.
    """
    path = Path(path).absolute()
    if path.name in ZARR_INDEX_FILES:  # all that a file dialog can choose of such a slide
        path = path.parent
    if mpp is not None and not pixel_size.is_plausible(mpp):
        raise Slide2PixelError(
            f"{mpp:g} µm per pixel is no pixel size for {path.name}. Give a value from "
            f"{pixel_size.SMALLEST_MPP:g} to {pixel_size.LARGEST_MPP:g}; a 20x scan has about 0.5."
        )
    if not path.exists():
        raise Slide2PixelError(f"{path} does not exist. Check the name and the folder.")
    try:
        return Slide(path, open_scan(path), mpp, cropped)
    except OSError as error:
        raise Slide2PixelError(f"Cannot read {path}: {error.strerror or error}.") from error
