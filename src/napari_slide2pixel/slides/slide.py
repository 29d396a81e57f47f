"""A slide, whatever its file format."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box, Pixels, Tile
from napari_slide2pixel.slides import pixel_size
from napari_slide2pixel.slides.level import Level, ReducedLevel
from napari_slide2pixel.slides.scan import Scan
from napari_slide2pixel.slides.tiff import open_tiff
from napari_slide2pixel.storage import StrPath, digest, file_digest

if TYPE_CHECKING:
    import dask.array as da

SLIDE_SUFFIXES = (".ome.tiff", ".ome.tif", ".svs", ".tiff", ".tif")
COARSEST_LEVEL_SIDE = 2048  # napari loads the coarsest level whole
_KEPT_LEVEL_PIXELS = 2**24


class Slide:
    """Pixels on demand. Safe to read from many threads; pickles as its path."""

    def __init__(self, path: Path, scan: Scan, mpp: float | None) -> None:
        self.path, self.format = path, scan.format
        self.width, self.height = scan.levels[0].width, scan.levels[0].height
        stated = scan.mpp if scan.mpp and pixel_size.is_plausible(scan.mpp) else None
        self.mpp = mpp or stated
        """Microns per level-0 pixel, or None where the file gives no plausible value."""
        self.stored_levels = scan.levels
        self._scan = scan
        self._levels, self._downsamples = _complete_pyramid(scan.levels)

    def __repr__(self) -> str:
        return f"Slide({self.path.name!r}, {self.width} x {self.height} px, mpp={self.mpp})"

    def __reduce__(self) -> tuple[Callable[[Path], "Slide"], tuple[Path]]:
        return partial(open_slide, mpp=self.mpp), (self.path,)

    @property
    def name(self) -> str:
        return slide_name(self.path)

    @cached_property
    def content_hash(self) -> str:
        return digest(*map(file_digest, self._scan.files))

    @cached_property
    def pyramid(self) -> list["da.Array"]:
        """Lazy RGB arrays, finest first, down to one of at most 2048 px."""
        from napari_slide2pixel.slides.pyramid import lazy_array

        version = digest(str(self.path), self.path.stat().st_mtime_ns)
        return [lazy_array(level, f"slide-{version}-{n}") for n, level in enumerate(self._levels)]

    def require_mpp(self) -> float:
        if self.mpp is None:
            stated = f" (it says {self._scan.mpp:.4g} µm per pixel)" if self._scan.mpp else ""
            raise Slide2PixelError(
                f"{self.path} has no usable pixel size{stated}. Give it in µm per pixel, about 0.5 "
                "for a 20x scan: with --mpp, an mpp column in the manifest, or in the Score widget."
            )
        return self.mpp

    def read(self, x: int, y: int, width: int, height: int) -> Pixels:
        """Return level-0 pixels. What lies outside the scan is white."""
        return self._levels[0].read(int(x), int(y), int(width), int(height))

    def read_tile(self, tile: Tile, side: int) -> Pixels:
        """Return a tile as a model sees it, `side` pixels wide."""
        if tile.size == side:
            return self.read(*tile.box)
        # A stored level may be a pixel off, so only one twice as fine as needed will do.
        return self._resample(tile.box, side, side, tile.size / side / 2, Image.Resampling.LANCZOS)

    def read_scaled(self, box: Box, width: int, height: int) -> Pixels:
        """Return a box shrunk to a width and height, from the coarsest level that serves."""
        return self._resample(box, width, height, box.width / width * 1.05, Image.Resampling.BOX)

    def thumbnail(self, longest_side: int) -> Pixels:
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


def open_slide(path: StrPath, *, mpp: float | None = None) -> Slide:
    """Open a slide without reading its pixels. `mpp` overrides the file's pixel size."""
    path = Path(path).absolute()
    if mpp is not None and not pixel_size.is_plausible(mpp):
        raise Slide2PixelError(
            f"{mpp:g} µm per pixel is no pixel size for {path.name}. Give a value from "
            f"{pixel_size.SMALLEST_MPP:g} to {pixel_size.LARGEST_MPP:g}; a 20x scan has about 0.5."
        )
    if not path.exists():
        raise Slide2PixelError(f"{path} does not exist. Check the name and the folder.")
    try:
        return Slide(path, open_tiff(path), mpp)
    except OSError as error:
        raise Slide2PixelError(f"Cannot read {path}: {error.strerror or error}.") from error


def slide_name(path: Path) -> str:
    """Return a slide's file name without its extension."""
    suffix = next((s for s in SLIDE_SUFFIXES if path.name.lower().endswith(s)), path.suffix)
    name = path.name[: len(path.name) - len(suffix)]
    return name if name.strip(". ") else path.name


def _complete_pyramid(stored: list[Level]) -> tuple[list[Level], list[tuple[float, float]]]:
    """Return levels down to a small one, with their exact downsamples across and down."""
    levels = list(stored)
    downsamples = [(stored[0].width / lv.width, stored[0].height / lv.height) for lv in stored]
    while (side := max(levels[-1].width, levels[-1].height)) > COARSEST_LEVEL_SIDE:
        finer, factor = levels[-1], 2 if side <= 2 * COARSEST_LEVEL_SIDE else 4
        # A small level is dear to make and cheap to hold.
        keep = finer.width * finer.height <= _KEPT_LEVEL_PIXELS * factor**2
        levels.append(ReducedLevel(finer, factor, keep=keep))
        downsamples.append((downsamples[-1][0] * factor, downsamples[-1][1] * factor))
    return levels, downsamples
