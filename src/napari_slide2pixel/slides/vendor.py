"""Scanner makers' own formats, through OpenSlide."""

import os
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import openslide

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box
from napari_slide2pixel.slides import suffixes
from napari_slide2pixel.slides.colour import Samples, ycbcr_as_rgb
from napari_slide2pixel.slides.companions import hamamatsu_parts
from napari_slide2pixel.slides.dicom import series_files
from napari_slide2pixel.slides.dicom_volumes import volumes_of
from napari_slide2pixel.slides.half_copied import files_end_in_lost_pixels
from napari_slide2pixel.slides.level import BLOCK, StoredLevel
from napari_slide2pixel.slides.likeness import shows_the_same
from napari_slide2pixel.slides.padding import fits, nominal, trim, unpadded
from napari_slide2pixel.slides.pixel_size import if_square
from napari_slide2pixel.slides.scan import Scan, Stage, several_scans_fault

FORMATS = {
    "hamamatsu": "Hamamatsu NDPI",
    "mirax": "3DHistech MRXS",
    "leica": "Leica SCN",
    "ventana": "Ventana BIF",
    "philips": "Philips TIFF",
    "dicom": "DICOM WSI",
    "zeiss": "Zeiss CZI",
    "trestle": "Trestle TIFF",
    "sakura": "Sakura SVSLIDE",
    "argos": "Argos AVS",
    "huron": "Huron TIFF",
}
_KEY_FILES = (".vms", ".vmu")


@lru_cache(maxsize=4)  # each handle holds a tile cache
def _handle(path: Path, modified: int, process: int) -> openslide.OpenSlide:
    """Return this process's own OpenSlide handle: one inherited by a fork can give wrong pixels."""
    return openslide.OpenSlide(path)


class VendorLevel(StoredLevel):
    """One level of a slide that OpenSlide reads."""

    def __init__(self, path: Path, size: tuple[int, int], index: int) -> None:
        super().__init__(path, size, (BLOCK, BLOCK), 4, alpha=True)
        self._index, self._modified = index, path.stat().st_mtime_ns
        self.is_ycbcr = False
        """Whether OpenSlide leaves the colours as YCbCr."""

    def samples(self, column: int, row: int) -> Samples:
        if self.path.stat().st_mtime_ns != self._modified:
            raise OSError("the file changed after it was opened")
        handle = _handle(self.path, self._modified, os.getpid())
        step = BLOCK * handle.level_downsamples[self._index]
        try:
            corner = round(column * step), round(row * step)
            samples = np.asarray(handle.read_region(corner, self._index, (BLOCK, BLOCK)))
        except openslide.OpenSlideError:
            _handle.cache_clear()  # after one error a handle refuses everything
            raise
        if self.is_ycbcr:
            return np.dstack([ycbcr_as_rgb(samples[..., :3]), samples[..., 3]])
        return samples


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
        raise _refusal(path, error) from error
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
    levels = [VendorLevel(path, size, index) for index, size in enumerate(handle.level_dimensions)]
    scans = 1
    if vendor == "dicom":
        levels, scans = _dicom_levels(path, levels)
    elif vendor == "zeiss":
        scans = _hidden_scenes(stated, levels[0]) + 1
    return Scan(
        _format_name(path, vendor),
        list(levels),
        if_square(mpp[0], mpp[-1]) if mpp else None,
        partial(_files, path, vendor),
        several_scans_fault(scans),
        bounds=Box(*map(int, bounds)) if len(bounds) == 4 else None,
        stage=stage,
        profile=partial(_profile, path),
        is_half_copied=lambda: files_end_in_lost_pixels(_files(path, vendor), levels),
    )


def _format_name(path: Path, vendor: str | None) -> str:
    by_suffix = suffixes.VENDOR.get(suffixes.known_suffix(path), FORMATS["dicom"])
    return by_suffix if path.suffix.lower() in _KEY_FILES else FORMATS.get(vendor or "", by_suffix)


def _refusal(path: Path, error: openslide.OpenSlideError) -> Slide2PixelError:
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor == "ventana" and "Bad direction attribute" in str(error):
        return Slide2PixelError(
            f"{path} is a Ventana BIF file from a Roche DP200 or a later scanner, whose tiles "
            "OpenSlide cannot join. Export it as TIFF or DICOM from Roche's software."
        )
    return Slide2PixelError(
        f"{path} is damaged, incomplete, or a kind of {_format_name(path, vendor)} file that "
        f"OpenSlide cannot read ({error}). Copy it again, or export it as OME-TIFF."
    )


def _profile(path: Path) -> bytes | None:
    try:
        profile = _handle(path, path.stat().st_mtime_ns, os.getpid()).color_profile
    except (OSError, openslide.OpenSlideError):  # the stored colours can still be shown
        return None
    return profile.tobytes() if profile else None


def _dicom_levels(path: Path, levels: list[VendorLevel]) -> tuple[list[VendorLevel], int]:
    """Return the first scan's levels, and the number of scans.

    OpenSlide takes every image of a series for a level, and its downsample from its size.
    """
    volumes = volumes_of(path)
    by_size = {volume.size: volume for volume in volumes}
    base = by_size.get((levels[0].width, levels[0].height))
    if base is None:
        return levels, 1
    kept, scans = [], 1
    for level in levels:
        volume = by_size.get((level.width, level.height), base)
        level.is_ycbcr = volume.is_bare_ycbcr
        downsample = None
        if volume.spacing and base.spacing:
            downsample = nominal(levels[0], level, volume.spacing / base.spacing)
        if level is levels[0]:
            kept.append(level)
        elif downsample and fits(levels[0], level, downsample, volume.tile):
            trim(levels[0], level, downsample)
            kept.append(level)
        elif shows_the_same(kept[-1], level, volume.tile):
            kept += unpadded([levels[0], level], [None, None], volume.tile)[1:]
        elif downsample == 1 or not volume.is_resampled:
            scans += 1
    return kept, max(scans, len({volume.pyramid for volume in volumes} - {None}))


def _hidden_scenes(stated: Mapping[str, str], canvas: VendorLevel) -> int:
    """Count the Zeiss scenes that OpenSlide draws over another, or past the canvas's edge."""
    scenes: list[Box] = []
    while f"openslide.region[{len(scenes)}].x" in stated:
        prefix = f"openslide.region[{len(scenes)}]."
        scenes.append(Box(*(int(stated[prefix + name]) for name in Box._fields)))
    shown = {
        (x, y)
        for x, y, width, height in scenes
        if x + width <= canvas.width + BLOCK // 8 and y + height <= canvas.height + BLOCK // 8
    }
    return max(0, len(scenes) - max(1, len(shown)))


def _files(path: Path, vendor: str) -> list[Path]:
    if vendor == "mirax":
        parts = path.with_suffix("").iterdir()
        return sorted(part for part in parts if part.suffix.lower() in (".dat", ".ini"))
    if path.suffix.lower() in _KEY_FILES:
        return [path, *hamamatsu_parts(path)]
    return series_files(path) if vendor == "dicom" else [path]
