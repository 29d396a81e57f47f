"""SVS, OME-TIFF and plain TIFF: which of a file's images is the scan, and what it is like."""

import math
import re
import struct
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.colour import channel_fault
from napari_slide2pixel.slides.level import linked
from napari_slide2pixel.slides.pixel_size import if_square, in_microns
from napari_slide2pixel.slides.scan import Scan, several_scans_fault
from napari_slide2pixel.slides.tiff_level import JPEG_2000, Page, TiffLevel, truncated

_NOT_A_SCAN = re.compile(r"(label|macro|thumbnail|overview|map)( image)?", re.IGNORECASE)
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_MOST_CHANNELS_SHOWN = 3


def open_tiff(path: Path) -> Scan:
    try:
        with tifffile.TiffFile(path) as tiff:
            if _is_cut_short(tiff):
                raise truncated(path)
            return _scan(path, tiff)
    except (
        ValueError,
        LookupError,
        TypeError,
        RuntimeError,
        ArithmeticError,
        struct.error,
    ) as error:
        raise Slide2PixelError(
            f"{path} is not a slide, or is damaged: it cannot be read as TIFF ({error})."
        ) from error


def _scan(path: Path, tiff: tifffile.TiffFile) -> Scan:
    images = [series for series in tiff.series if not _NOT_A_SCAN.fullmatch(series.name)]
    main = max(images, key=_area)
    page = main.keyframe
    if page.dtype is None or not _is_rgb_or_grey(page):
        raise Slide2PixelError(f"{path} holds neither RGB nor grey pixels. Save it as RGB.")
    levels = [TiffLevel(path, _channel_pages(level)) for level in main.levels]
    planes = dict(zip(main.axes, main.shape, strict=True))
    scans = sum(series is main or _is_another_scan(series, main) for series in images)
    scans *= math.prod(size for axis, size in planes.items() if axis not in "ZCYXS")
    channels = max(planes.get("C", 1), levels[0].channels)
    unscorable = several_scans_fault(scans) or channel_fault(channels)
    name = "Aperio SVS" if tiff.is_svs else "OME-TIFF" if tiff.is_ome else "TIFF"
    mpp, files = _pixel_size(tiff, main), levels[0].files
    return Scan(name, linked(levels, page.dtype), mpp, lambda: files, unscorable)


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


def _is_rgb_or_grey(page: tifffile.TiffPage) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression in (COMPRESSION.JPEG, *JPEG_2000)  # which decode to RGB
    return page.photometric <= PHOTOMETRIC.PALETTE


def _area(series: tifffile.TiffPageSeries) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _is_another_scan(series: tifffile.TiffPageSeries, main: tifffile.TiffPageSeries) -> bool:
    """Tell a second piece of tissue from a smaller copy of the first, or an unnamed label."""
    own, first = series.keyframe, main.keyframe
    across, down = own.imagewidth / first.imagewidth, own.imagelength / first.imagelength
    is_copy = own.is_reduced or (across < 0.6 and math.isclose(across, down, rel_tol=0.01))
    return not is_copy and _area(series) >= min(2048**2, _area(main) / 2)


def _channel_pages(level: tifffile.TiffPageSeries) -> list[Page]:
    """Return the first few channels' pages, in the middle of a focus stack."""
    axes = level.axes[: len(level.axes) - len(level.keyframe.axes)]
    sizes = level.shape[: len(axes)]
    place = tuple(
        slice(_MOST_CHANNELS_SHOWN) if axis == "C" else size // 2 if axis == "Z" else 0
        for axis, size in zip(axes, sizes, strict=True)
    )
    if math.prod(sizes) > len(level):
        raise ValueError("some of its planes are missing")
    pages = [level[int(index)] for index in np.arange(math.prod(sizes)).reshape(sizes)[place].flat]
    if None in pages:
        raise ValueError("some of its planes, or the files that hold them, are missing")
    return [page for page in pages if page is not None]


def _pixel_size(tiff: tifffile.TiffFile, main: tifffile.TiffPageSeries) -> float | None:
    page = main.keyframe
    if tiff.is_svs and (found := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)):
        return float(found[1].replace(",", "."))
    if main.kind == "ome" and tiff.ome_metadata:
        images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        pixels = (images[tiff.series.index(main)] if isinstance(images, list) else images)["Pixels"]
        if pixels.get("PhysicalSizeX"):
            across, down = (
                in_microns(float(pixels.get(key, 0)), pixels.get(f"{key}Unit", "um"))
                for key in ("PhysicalSizeX", "PhysicalSizeY")
            )
            return if_square(across, down)
    unit = _RESOLUTION_UNITS.get(page.resolutionunit) or (tiff.imagej_metadata or {}).get("unit")
    return if_square(*(in_microns(1 / count, unit) if count else None for count in page.resolution))
