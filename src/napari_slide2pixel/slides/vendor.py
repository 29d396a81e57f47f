"""Scanner makers' own formats, through OpenSlide."""

import os
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import openslide

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box
from napari_slide2pixel.slides.colour import Samples
from napari_slide2pixel.slides.dicom import series_files
from napari_slide2pixel.slides.level import BLOCK, StoredLevel
from napari_slide2pixel.slides.pixel_size import if_square
from napari_slide2pixel.slides.scan import Scan, Stage

FORMATS = {
    "hamamatsu": "Hamamatsu NDPI",
    "mirax": "3DHistech MRXS",
    "leica": "Leica SCN",
    "ventana": "Ventana BIF",
    "philips": "Philips TIFF",
    "dicom": "DICOM WSI",
}


@lru_cache(maxsize=4)  # each handle holds a tile cache
def _handle(path: Path, modified: int, process: int) -> openslide.OpenSlide:
    """A handle inherited through a fork can give wrong pixels, so each process has its own."""
    return openslide.OpenSlide(path)


class VendorLevel(StoredLevel):
    def __init__(self, path: Path, size: tuple[int, int], index: int) -> None:
        super().__init__(path, size, (BLOCK, BLOCK), 4, alpha=True)
        self._index, self._modified = index, path.stat().st_mtime_ns

    def samples(self, column: int, row: int) -> Samples:
        if self.path.stat().st_mtime_ns != self._modified:
            raise OSError("the file changed after it was opened")
        handle = _handle(self.path, self._modified, os.getpid())
        step = BLOCK * handle.level_downsamples[self._index]
        try:
            corner = round(column * step), round(row * step)
            return np.asarray(handle.read_region(corner, self._index, (BLOCK, BLOCK)))
        except openslide.OpenSlideError:
            _handle.cache_clear()  # after one error a handle refuses everything
            raise


def is_vendor_format(path: Path) -> bool:
    return openslide.OpenSlide.detect_format(path) in FORMATS


def open_vendor(path: Path) -> Scan:
    is_mirax = path.suffix.lower() == ".mrxs"
    if is_mirax and not path.with_suffix("").is_dir():
        raise Slide2PixelError(
            f"{path} needs its folder, {path.stem}, beside it. Copy the two together."
        )
    try:
        handle = _handle(path, path.stat().st_mtime_ns, os.getpid())
    except openslide.OpenSlideError as error:
        raise Slide2PixelError(
            f"{path} is damaged, incomplete, or of a kind that OpenSlide cannot read ({error})."
        ) from error
    stated = handle.properties
    vendor = stated["openslide.vendor"]

    def numbers(prefix: str, *names: str) -> list[float]:
        return [float(stated[prefix + name]) for name in names if prefix + name in stated]

    mpp = numbers("openslide.mpp-", "x", "y")
    bounds = numbers("openslide.bounds-", *Box._fields)
    centre = numbers("hamamatsu.", "XOffsetFromSlideCentre", "YOffsetFromSlideCentre")
    stage = None
    if len(centre) == len(mpp) == 2:
        stage = Stage((centre[0], centre[1]), (1000 * mpp[0], 1000 * mpp[1]))
    return Scan(
        FORMATS.get(vendor, vendor),
        [VendorLevel(path, size, index) for index, size in enumerate(handle.level_dimensions)],
        if_square(mpp[0], mpp[-1]) if mpp else None,
        partial(_files, path, vendor),
        bounds=Box(*map(int, bounds)) if len(bounds) == 4 else None,
        stage=stage,
    )


def _files(path: Path, vendor: str) -> list[Path]:
    if vendor == "mirax":
        parts = path.with_suffix("").iterdir()
        return sorted(part for part in parts if part.suffix.lower() in (".dat", ".ini"))
    return series_files(path) if vendor == "dicom" else [path]
