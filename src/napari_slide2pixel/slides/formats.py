"""Which files are slides."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from napari_slide2pixel.files.storage import cache_folder
from napari_slide2pixel.slides import suffixes
from napari_slide2pixel.slides.companions import companions
from napari_slide2pixel.slides.dicom import by_series, is_dicom
from napari_slide2pixel.slides.suffixes import has_no_suffix, known_suffix, printable

SLIDE_SUFFIXES = (*suffixes.TIFF, *suffixes.VENDOR, *suffixes.ZARR, *suffixes.PICTURE)
"""Of the formats that are read."""
ZARR_INDEX_FILES = ("zarr.json", ".zattrs")
MIRAX_INDEX_FILE = "Slidedat.ini"

_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN", "__MACOSX")
_OWN_PICTURES, _OWN_RECORDS = {"thumbnail.jpg", "preview.png"}, {"slide.json", "tiles.csv"}
_OWN_CACHES = ("features", "screened")
_OWN_ZARR = b"slide2pixel attribution"


def is_zarr(folder: Path) -> bool:
    has_index = any((folder / name).is_file() for name in ZARR_INDEX_FILES)
    return has_index or folder.name.lower().endswith(suffixes.ZARR)


def slide_name(path: Path) -> str:
    """Return a slide's file name without its extension, as text that can be printed."""
    suffix = known_suffix(path) or ("" if has_no_suffix(path) else path.suffix)
    name = path.name[: len(path.name) - len(suffix)]
    return printable(name if name.strip(". ") else path.name)


def slides_under(folder: Path) -> list[Path]:
    """Return each scan in a folder and its subfolders once, whether or not it can be read.

    Pictures count only where no scan can be read: beside scans they are previews and labels.
    """
    scans, pictures, dicom = [], [], []
    for path, is_folder in _contents(folder):
        suffix = known_suffix(path)
        if is_folder:
            scans.append(path)
        elif suffix in (".dcm", ".dicom") or (has_no_suffix(path) and is_dicom(path)):
            dicom.append(path)
        elif suffix in suffixes.PICTURE:
            pictures.append(path)
        elif suffix or _is_offline_folder(path):
            scans.append(path)
    scans += [series[0] for series in by_series(dicom)]
    if not (dicom or any(map(_can_be_read, scans))):
        stems = {scan.with_suffix("") for scan in scans}
        scans += [picture for picture in pictures if picture.with_suffix("") not in stems]
    parts = {part for scan in scans for part in companions(scan)}
    slides: dict[str, Path] = {}
    for scan in sorted(scans, key=os.path.islink):
        if parts.isdisjoint((scan, *scan.parents)):
            slides.setdefault(os.path.realpath(scan), scan)
    return sorted(slides.values())


def _is_offline_folder(path: Path) -> bool:
    """Tell a link that leads nowhere, as one to a drive that is not connected."""
    with suppress(OSError):
        if has_no_suffix(path) and path.is_symlink():
            return not os.path.lexists(os.path.realpath(path))
    return False


def _can_be_read(scan: Path) -> bool:
    return known_suffix(scan) in SLIDE_SUFFIXES or any(
        os.path.isfile(scan / name)  # noqa: PTH113, never raises
        for name in ZARR_INDEX_FILES
    )


def _contents(top: Path) -> Iterator[tuple[Path, bool]]:
    """Yield the files, and the folders that may be slides, with whether each is a folder.

    Links are followed last, so that what can be reached without one goes by its own path.
    """
    real_top = Path(os.path.realpath(top))
    # A link to a folder above is a loop, and would bring in the neighbouring studies.
    seen = {*real_top.parents}
    seen |= {Path(os.path.realpath(cache_folder() / name)) for name in _OWN_CACHES}
    waiting = deque([top] if top.is_dir() else [])
    while waiting:
        folder = waiting.popleft()
        if (real := Path(os.path.realpath(folder))) in seen:
            continue
        seen.add(real)
        try:
            names = {path.name for path in folder.iterdir()}
            if _OWN_RECORDS & names:
                names -= _OWN_PICTURES
            elif is_zarr(folder):
                if not _is_own_zarr(folder):
                    yield folder, True
                continue
            paths = [folder / name for name in sorted(names) if _is_users(name)]
            folders = {path for path in paths if os.path.isdir(path)}  # noqa: PTH112, never raises
        except OSError:  # listed, so that the scans in it are not lost in silence
            yield folder, True
            continue
        if MIRAX_INDEX_FILE in names:
            yield folder, True
        for path in paths:
            if path not in folders:
                yield path, False
            elif path.is_symlink():
                waiting.append(path)
            else:
                waiting.appendleft(path)


def _is_users(name: str) -> bool:
    return not name.startswith(".") and name not in (*_SYSTEM_FOLDERS, "DICOMDIR")


def _is_own_zarr(folder: Path) -> bool:
    indexes = (folder / name for name in ZARR_INDEX_FILES)
    return folder.name.endswith(".attribution.ome.zarr") or any(
        index.is_file() and _OWN_ZARR in index.read_bytes() for index in indexes
    )
