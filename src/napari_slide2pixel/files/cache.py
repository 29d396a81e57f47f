"""The cache's size: what it holds, its limit, and making room.

What was used longest ago goes first. Nothing goes that was used since a running job began.
"""

import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import filelock
from pydantic import BaseModel, Field

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import cache_folder, locked, read_record, write_record

KINDS = {
    "features": "exact features",
    "screened": "first looks and rough features",
    "tissue": "tissue masks",
    "controls": "measures of control slides",
    "graphs": "exported networks",
    "folds": "folds of stopped trainings",
}
"""The folders whose entries can be computed again. Preferences and unpacked models cannot."""
# The cache may be any folder, and a user's own files may lie in one of the same name.
_ENTRY_NAME, _JOB_NAME = re.compile(r"[0-9a-f]{24}|[0-9a-f]{40}(\.npz)?"), "[0-9a-f]" * 32
_LIMIT_FILE, _COUNT_FILE, _JOBS_FOLDER = "limit.json", "count.json", "jobs"
_FASTEST_GROWTH = 50e6  # bytes a second, which is beyond what a GPU fills it with

_is_held: ContextVar[bool] = ContextVar("holds the cache", default=False)


class _Limit(BaseModel):
    gigabytes: float = Field(default=50, ge=0, allow_inf_nan=False)


class _Count(BaseModel):
    size: int
    time: float


class Entry(NamedTuple):
    """One file or folder of the cache, which goes or stays as a whole."""

    used: int
    size: int
    path: Path


def limit_gigabytes() -> float:
    with suppress(Slide2PixelError):
        return read_record(cache_folder() / _LIMIT_FILE, _Limit).gigabytes
    return _Limit().gigabytes


def set_limit(gigabytes: float) -> None:
    if not 0 <= gigabytes < float("inf"):
        raise Slide2PixelError(f"{gigabytes:g} GB is no limit. Give a number from 0.")
    write_record(cache_folder() / _LIMIT_FILE, _Limit(gigabytes=gigabytes))


def note_use(entry: Path) -> None:
    with suppress(OSError):  # it may not exist yet
        os.utime(entry)


def entries(kind: str) -> list[Entry]:
    found = []
    paths = (cache_folder() / kind).glob("*")
    for path in (each for each in paths if _ENTRY_NAME.fullmatch(each.name)):
        with suppress(OSError):  # another process may be making room too
            files = [Path(folder, name) for folder, _, names in os.walk(path) for name in names]
            size = sum(file.stat().st_size for file in files or [path])
            found.append(Entry(path.stat().st_mtime_ns, size, path))
    return found


@contextmanager
def holding_cache() -> Iterator[None]:
    """Keep all that a job uses until it ends, and then bring the cache within its limit."""
    if _is_held.get():
        yield
        return
    sign = cache_folder() / _JOBS_FOLDER / uuid.uuid4().hex
    token = _is_held.set(True)
    try:
        with locked(sign.with_suffix(".lock"), f"{sign} is in use."):
            sign.touch()
            yield
    finally:
        _is_held.reset(token)
        _remove_job(sign)
    if _may_be_full():
        make_room(limit_gigabytes())


def _may_be_full() -> bool:
    """Tell whether the cache could have passed its limit since it was counted, which is slow."""
    with suppress(Slide2PixelError):
        count = read_record(cache_folder() / _COUNT_FILE, _Count)
        grown = abs(time.time() - count.time) * _FASTEST_GROWTH
        return count.size + grown > limit_gigabytes() * 1e9
    return True


def make_room(gigabytes: float) -> int:
    """Remove entries until the cache is no larger, as far as jobs allow. Return the bytes left."""
    everything = sorted(entry for kind in KINDS for entry in entries(kind))
    total = sum(entry.size for entry in everything)
    for entry in everything:
        if total <= gigabytes * 1e9:
            break
        with suppress(OSError):
            if entry.path.stat().st_mtime_ns < _start_of_jobs():
                remove = shutil.rmtree if entry.path.is_dir() else os.remove
                remove(entry.path)
                total -= entry.size
    with suppress(Slide2PixelError):
        write_record(cache_folder() / _COUNT_FILE, _Count(size=total, time=time.time()))
    return total


def _start_of_jobs() -> float:
    """Return when the oldest running job began, by the disk's clock. A killed one is forgotten."""
    starts = [float("inf")]
    for sign in (cache_folder() / _JOBS_FOLDER).glob(_JOB_NAME):
        try:
            with filelock.FileLock(sign.with_suffix(".lock"), timeout=0):
                pass
        except OSError:  # filelock's Timeout is one
            starts.append(sign.stat().st_mtime_ns)
        else:
            _remove_job(sign)
    return min(starts)


def _remove_job(sign: Path) -> None:
    for file in (sign, sign.with_suffix(".lock")):
        with suppress(OSError):
            file.unlink()
