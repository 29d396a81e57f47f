"""Which files are slides, and which backend reads each."""

import os
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.dicom import by_series
from napari_slide2pixel.slides.scan import Scan

_TIFF = (".ome.tiff", ".ome.tif", ".ome.btf", ".svs", ".tiff", ".tif", ".btf", ".tf8")
_VENDOR = (".ndpi", ".mrxs", ".scn", ".bif", ".dcm")
_ZARR = (".ome.zarr", ".zarr")
_PICTURE = (".png", ".jpg", ".jpeg")
SLIDE_SUFFIXES = _TIFF + _VENDOR + _ZARR + _PICTURE
ZARR_INDEX_FILES = ("zarr.json", ".zattrs")


def open_scan(path: Path) -> Scan:
    # Each backend's library is slow to import, and most users need one.
    name = path.name.lower()
    if path.is_dir():
        if not is_zarr(path):
            raise Slide2PixelError(f"{path} is a folder, not a slide. Choose a file in it.")
        from napari_slide2pixel.slides.ome_zarr import open_zarr

        return open_zarr(path)
    if name.endswith(_PICTURE):
        from napari_slide2pixel.slides.picture import open_picture

        return open_picture(path)
    from napari_slide2pixel.slides.vendor import is_vendor_format, open_vendor

    if name.endswith(_VENDOR) or is_vendor_format(path):
        return open_vendor(path)
    from napari_slide2pixel.slides.tiff import open_tiff

    return open_tiff(path)


def is_zarr(folder: Path) -> bool:
    has_index = any((folder / name).is_file() for name in ZARR_INDEX_FILES)
    return has_index or folder.name.lower().endswith(_ZARR)


def slide_name(path: Path) -> str:
    """Return a slide's file name without its extension."""
    suffix = next((s for s in SLIDE_SUFFIXES if path.name.lower().endswith(s)), path.suffix)
    name = path.name[: len(path.name) - len(suffix)]
    return name if name.strip(". ") else path.name


def slides_under(folder: Path) -> list[Path]:
    """Return each slide in a folder and its subfolders once.

    Pictures count only where there is nothing else: beside scans they are previews and labels.
    """
    files, stores = [], []
    for parent, folders, names in os.walk(folder):
        if "run.json" in names or parent.endswith(".attribution.ome.zarr"):  # our own output
            folders.clear()
        elif is_zarr(Path(parent)):
            stores.append(Path(parent))
            folders.clear()
        else:
            folders[:] = [name for name in folders if not name.startswith(".")]
            files += [Path(parent, name) for name in names if not name.startswith(".")]

    def ending_in(*suffixes: str) -> list[Path]:
        return [file for file in files if file.name.lower().endswith(suffixes)]

    scans = {*ending_in(*_TIFF, *_VENDOR)} - {*ending_in(".dcm")}
    scans |= {*stores, *(series[0] for series in by_series(ending_in(".dcm")))}
    return sorted(scans or ending_in(*_PICTURE))
