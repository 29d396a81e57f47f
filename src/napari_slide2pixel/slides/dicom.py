"""A DICOM slide is a series of files in one folder, any of which opens the whole."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def is_dicom(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(132)[128:] == b"DICM"
    return False


def by_series(files: Iterable[Path]) -> list[list[Path]]:
    """Return the files of each slide, the largest first."""
    series = defaultdict(list)
    for file in files:
        series[file.parent, _series_id(file) or file.name].append(file)
    return [sorted(same, key=lambda f: (-_size(f), f)) for same in series.values()]


def series_files(path: Path) -> list[Path]:
    own = _series_id(path)
    return sorted(file for file in path.parent.iterdir() if _series_id(file) == own)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0  # a link may lead nowhere


def _series_id(path: Path) -> str | None:
    try:
        return _stated_series_id(path, path.stat().st_ctime_ns, path.stat().st_mtime_ns)
    except OSError:
        return None


@lru_cache(maxsize=2**15)  # or each slide would read the whole folder's headers again
def _stated_series_id(path: Path, *version: int) -> str | None:
    import pydicom

    try:
        header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"])
        return str(header.SeriesInstanceUID)
    except Exception:  # whatever is wrong with it, opening the slide will say
        return None
