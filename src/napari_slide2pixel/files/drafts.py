"""Atomic writes: a draft takes a file's place only when complete, and a killed one is cleared."""

import functools
import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from napari_slide2pixel.errors import RunError

_HOST = f"{zlib.crc32(os.fsencode(socket.gethostname())):08x}"
_DRAFT = re.compile(
    r"\.[0-9a-f]{12}(-(?P<host>[0-9a-f]{8})-(?P<process>\d+))?"
    r"(\.draft(\.[^.]*)?|\.replaced\.(?P<original>.+))"
)
_ABANDONED_AFTER_SECONDS = 7 * 24 * 3600


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft file or folder beside `path`, which takes its place only when complete."""
    with draft_beside(path) as draft:
        yield draft
        if draft.is_dir() and path.is_dir():
            _swap_folders(draft, path)
        else:
            draft.replace(path)


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """Yield an unused name beside `path`. What is written there is removed afterwards."""
    draft = path.with_name(f"{_own_prefix()}.draft{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _clear_once(path.parent)
        yield draft
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. Check that the disk has room, that "
            "you may write there, and that no other program has the file open."
        ) from error
    finally:
        _remove(draft)


def clear_drafts(folder: Path, *, in_depth: bool = False) -> None:
    """Remove the drafts of processes that were killed, and put back what they were replacing."""
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            if found := _DRAFT.fullmatch(name):
                with suppress(OSError):
                    _clear(Path(parent, name), found)
        if not in_depth:
            break


_clear_once = functools.lru_cache(maxsize=1024)(clear_drafts)


def _clear(draft: Path, name: re.Match[str]) -> None:
    if name["host"] == _HOST:
        is_in_use = psutil.pid_exists(int(name["process"]))
    else:  # only its age can tell whether another machine is still at work
        age = time.time() - draft.stat().st_mtime
        is_in_use = bool(name["host"]) and age < _ABANDONED_AFTER_SECONDS
    if is_in_use:
        return
    if name["original"] and not draft.with_name(name["original"]).exists():
        draft.rename(draft.with_name(name["original"]))
    else:
        _remove(draft)


def _swap_folders(draft: Path, path: Path) -> None:
    """Replace a folder, which takes two steps. The old one goes only after the second."""
    old = path.with_name(f"{_own_prefix()}.replaced.{path.name}")
    try:
        path.rename(old)
        draft.rename(path)
    finally:
        if path.exists():
            _remove(old)
        else:
            old.rename(path)


def _own_prefix() -> str:
    return f".{uuid.uuid4().hex[:12]}-{_HOST}-{os.getpid()}"


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
