"""Records, tables, hashes and locks on disk, and the place of the cache."""

import hashlib
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

import filelock
import pandas as pd
import platformdirs
from pydantic import BaseModel, ValidationError

from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.files.drafts import atomic, clear_drafts, draft_beside

StrPath = str | os.PathLike[str]
Record = TypeVar("Record", bound=BaseModel)

CACHE_VARIABLE = "SLIDE2PIXEL_CACHE"
REPORT_FILE = "report.html"
DAMAGED_ARRAYS = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)
"""What reading a damaged .npz file can raise."""

# What a spreadsheet would run as a formula. A signed number is harmless.
_FORMULA = re.compile(r"(?![+-]?[\d.,]*$)\s*[=+\-@]")

_chosen_cache: ContextVar[Path | None] = ContextVar("cache", default=None)


def cache_folder() -> Path:
    """Return the folder for all that can be computed again."""
    chosen = _chosen_cache.get() or os.environ.get(CACHE_VARIABLE)
    return Path(chosen or platformdirs.user_cache_dir("slide2pixel", False)).absolute()


@contextmanager
def cache_at(folder: Path) -> Iterator[None]:
    """Use another folder for the cache, in this thread and for this block."""
    token = _chosen_cache.set(folder.absolute())
    try:
        yield
    finally:
        _chosen_cache.reset(token)


def digest(*parts: object) -> str:
    """Return a key that changes whenever any part does."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def intact(path: Path, sha256: str) -> Path:
    if not path.is_file() or file_digest(path) != sha256:
        raise Slide2PixelError(
            f"The model {path.parent} is damaged: {path.name} is missing or has changed since "
            "training. Copy the whole folder again."
        )
    return path


@contextmanager
def locked(path: Path, busy: str, wait: float = 0) -> Iterator[None]:
    """Hold a lock that ends with the process, however that ends. `busy` is the refusal."""
    lock = filelock.FileLock(path)
    try:
        lock.acquire(wait)
    except filelock.Timeout:
        raise RunError(busy) from None
    except OSError as error:
        raise RunError(f"Cannot write in {path.parent}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def require_free(out: Path, overwrite: bool) -> None:
    if not overwrite and (out.is_file() or any(out.glob("[!.]*"))):
        raise Slide2PixelError(f"{out} is in use. Choose a new name.", "overwrite")


class Checklist:
    """The finished steps of a command that fills a folder, so that it can go on after a stop."""

    def __init__(self, file: Path) -> None:
        self._file, self._done = file, set(file.read_bytes().split())

    def __contains__(self, step: object) -> bool:
        return digest(step).encode() in self._done

    def tick(self, step: object) -> None:
        with draft_beside(self._file), self._file.open("a") as file:
            file.write(f"\n{digest(step)}")


@contextmanager
def resumable(out: Path, command: object, require_room: Callable[[], None]) -> Iterator[Checklist]:
    """Yield the checklist of `command`, which stays in `out` until the work is complete.

    `require_room` refuses to overwrite. It is not called for the same command's own files.
    """
    file = out / f".unfinished-{digest(command)[:16]}"
    if not file.exists():
        require_room()
        for other in out.glob(".unfinished-*"):  # their files are about to be replaced
            other.unlink()
        write_bytes(file, b"")
    clear_drafts(out, in_depth=True)
    yield Checklist(file)
    file.unlink(missing_ok=True)


def require_model_place(out: Path, own_files: set[str], overwrite: bool) -> None:
    for folder in (out.parent, out):
        clear_drafts(folder)
    present = {path.name for path in out.glob("*")} - {".DS_Store"}
    if out.is_file() or present - own_files:
        raise Slide2PixelError(f"{out} holds files that are no model's. Choose a new folder.")
    if present and not overwrite:
        raise Slide2PixelError(f"{out} holds a model. Choose a new folder.", "overwrite")
    with draft_beside(out) as probe:  # fail now, not after hours
        probe.touch()


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(data)


def unguarded(cell: str) -> str:
    """Return a cell without the quote that `write_table` puts before a would-be formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file in which users' text stays text when a spreadsheet opens it."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    safe = table.rename(columns=as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(as_text)
    text = safe.to_csv(index=False, lineterminator="\n")
    # Excel garbles accents without the byte order mark.
    write_bytes(path, text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))


def write_record(path: Path, record: BaseModel | dict[str, object]) -> None:
    # Not pydantic's own JSON, which cannot hold a file name that is not UTF-8.
    text = json.dumps(
        record if isinstance(record, dict) else record.model_dump(), indent=2, default=os.fspath
    )
    write_bytes(path, f"{text}\n".encode())


def read_record(path: Path, kind: type[Record]) -> Record:
    try:
        return kind.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise Slide2PixelError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["loc"] == ("format_version",) and fault["type"] == "literal_error":
            raise Slide2PixelError(
                f"{path} has format version {fault['input']}, which this release does not know. "
                "Upgrade napari-slide2pixel."
            ) from error
        where = ".".join(map(str, fault["loc"])) or "content"
        raise Slide2PixelError(
            f"{path} is damaged ({where}: {fault['msg']}). Restore it from a copy."
        ) from error
    except (ValueError, RecursionError) as error:
        raise Slide2PixelError(f"{path} is damaged ({error}). Restore it from a copy.") from error
