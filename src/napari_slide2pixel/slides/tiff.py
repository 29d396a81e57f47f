"""SVS, OME-TIFF and plain TIFF: which of a file's images is the scan, and what it is like."""

import math
import re
import struct
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.colour import channel_fault, rgb_order
from napari_slide2pixel.slides.half_copied import ends_in_lost_pixels
from napari_slide2pixel.slides.level import linked
from napari_slide2pixel.slides.likeness import has_same_shape, shows_the_same
from napari_slide2pixel.slides.ome_xml import channel_order, ome_images, physical_size
from napari_slide2pixel.slides.padding import unpadded
from napari_slide2pixel.slides.pixel_size import if_believable, if_square, in_microns
from napari_slide2pixel.slides.scan import Scan, label_fault, names_no_scan, several_scans_fault
from napari_slide2pixel.slides.tiff_level import JPEG_2000, Page, TiffLevel, truncated

Series = tifffile.TiffPageSeries

_MAKERS_KINDS = ("svs", "qpi", "scn", "bif", "philips", "ndpi", "avs")
_FINEST_LABEL_MPP = 4.0
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_MOST_CHANNELS_SHOWN = 3


def open_tiff(path: Path) -> Scan:
    try:
        with tifffile.TiffFile(path) as tiff:
            if _is_cut_short(tiff):
                raise truncated(path)
            _recover_description(tiff.pages.first)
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
    images = [series for series in tiff.series if not names_no_scan(series.name)]
    main = max(images or tiff.series, key=_area)
    page = main.keyframe
    if page.dtype is None or not _is_rgb_or_grey(page):
        raise Slide2PixelError(f"{path} holds neither RGB nor grey pixels. Save it as RGB.")
    pixels = _ome_pixels(tiff, main)
    mpp = _pixel_size(tiff, main)
    axes = _axes(main, pixels)
    levels, strangers = _levels(path, main, pixels)
    others = [series for series in images if series is not main] + strangers
    planes = dict(zip(axes, main.shape, strict=True))
    scans = 1 + sum(_is_another_scan(path, tiff, other, main, levels) for other in others)
    scans *= math.prod(size for axis, size in planes.items() if axis not in "ZCYXS")
    channels = max(planes.get("C", 1), levels[0].channels)
    unscorable = label_fault(main.name) or several_scans_fault(scans) or channel_fault(channels)
    if pixels is None:
        order = rgb_order((tiff.imagej_metadata or {}).get("Labels", ()), ())
    else:
        order = channel_order(pixels)
    files, profile = levels[0].files, page.iccprofile
    return Scan(
        _format_name(tiff),
        linked(levels, page.dtype, order),
        mpp,
        lambda: files,
        unscorable,
        plane=planes.get("Z", 1) // 2,
        profile=lambda: profile,
        is_half_copied=lambda: any(map(ends_in_lost_pixels, levels)),
    )


def _format_name(tiff: tifffile.TiffFile) -> str:
    if tiff.is_svs:
        return "Aperio SVS"
    if tiff.is_qpi:
        return "Akoya QPTIFF"
    return "OME-TIFF" if tiff.is_ome else "TIFF"


def _recover_description(page: tifffile.TiffPage) -> None:
    """Restore a description that tifffile dropped, such as one in GBK, as it names the format."""
    if isinstance(text := page.tags.valueof("ImageDescription"), bytes):
        page.description = text.decode("latin-1").strip("\0 \r\n")


def _levels(
    path: Path, main: Series, pixels: Element | None
) -> tuple[list[TiffLevel], list[Series]]:
    """Return the levels, and the images that tifffile took for levels only by their size."""
    levels: list[TiffLevel] = []
    spacings, strangers = [], []
    for series in main.levels:
        page, level = series.keyframe, TiffLevel(path, _channel_pages(series, pixels))
        is_makers = main.kind in _MAKERS_KINDS and levels and has_same_shape(levels[0], level)
        is_declared = page.is_reduced or page.is_subifd or is_makers
        if not levels or is_declared or shows_the_same(levels[-1], level):
            levels.append(level)
            spacings.append(1 / page.resolution[0] if page.resolution[0] else None)
        else:
            strangers.append(series)
    return unpadded(levels, spacings), strangers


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


def _area(series: Series) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def _is_another_scan(
    path: Path, tiff: tifffile.TiffFile, other: Series, main: Series, levels: list[TiffLevel]
) -> bool:
    """Tell a second piece of tissue from a smaller copy of the first, or an unnamed label."""
    page = other.keyframe
    if page.is_reduced or page.is_mask or names_no_scan(page.description.partition("\n")[0]):
        return False
    own_mpp, main_mpp = (if_believable(_pixel_size(tiff, each)) for each in (other, main))
    is_magnified = own_mpp is not None and own_mpp < _FINEST_LABEL_MPP
    is_stored_apart = main.keyframe.is_tiled and not page.is_tiled
    is_dwarfed = main_mpp is not None and _area(other) < _area(main) / 10
    is_small = _area(other) < min(2048**2, _area(main) / 2)
    if is_small and not is_magnified and (is_stored_apart or is_dwarfed):
        return False
    if page.dtype != main.keyframe.dtype or page.imagewidth >= levels[0].width:
        return True
    level = TiffLevel(path, _channel_pages(other, _ome_pixels(tiff, other)))
    finer = [each for each in levels if each.width > level.width][-1]
    return not shows_the_same(finer, level)


def _ome_pixels(tiff: tifffile.TiffFile, series: Series) -> Element | None:
    """Return the OME-XML about one of the file's images."""
    images = ome_images(tiff.ome_metadata or "")
    if series.kind == "ome" and series in tiff.series:
        return images[tiff.series.index(series)].find("{*}Pixels") if images else None
    is_first = series is tiff.series[0] and len(images) == 1
    return images[0].find("{*}Pixels") if is_first else None


def _axes(series: Series, pixels: Element | None) -> str:
    """Return the axes. Where OME-XML does not say which page is which, they lie in its order."""
    if pixels is not None and series.axes in ("IYX", "QYX"):
        counts = [pixels.get(f"Size{axis}", "1") for axis in "CZT"]
        if counts == [str(series.shape[0]), "1", "1"]:
            return "CYX"
    return series.axes


def _channel_pages(level: Series, pixels: Element | None) -> list[Page]:
    """Return the first few channels' pages, in the middle of a focus stack."""
    axes = _axes(level, pixels)[: len(level.axes) - len(level.keyframe.axes)]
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


def _pixel_size(tiff: tifffile.TiffFile, main: Series) -> float | None:
    page = main.keyframe
    if tiff.is_svs and (found := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)):
        return float(found[1].replace(",", "."))
    if (pixels := _ome_pixels(tiff, main)) is not None and float(pixels.get("PhysicalSizeX") or 0):
        return physical_size(pixels)
    unit = _RESOLUTION_UNITS.get(page.resolutionunit) or (tiff.imagej_metadata or {}).get("unit")
    return if_square(*(in_microns(1 / count, unit) if count else None for count in page.resolution))
