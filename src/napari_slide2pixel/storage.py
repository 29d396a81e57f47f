"""Atomic writes, and the place of the cache."""

import hashlib
import json
import os
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import filelock
import pandas as pd
import platformdirs
from pydantic import BaseModel, ValidationError

from napari_slide2pixel.errors import RunError, Slide2PixelError

StrPath = str | os.PathLike[str]
Record = TypeVar("Record", bound=BaseModel)

CACHE_VARIABLE = "SLIDE2PIXEL_CACHE"
REPORT_FILE = "report.html"
DAMAGED_ARRAYS = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)
"""What reading a damaged .npz file can raise."""

# What a spreadsheet would run as a formula. A signed number is harmless.
_FORMULA = re.compile(r"(?![+-]?[\d.,]*$)\s*[=+\-@]")


def cache_folder() -> Path:
    """Return the folder for all that can be computed again."""
    chosen = os.environ.get(CACHE_VARIABLE)
    return Path(chosen or platformdirs.user_cache_dir("slide2pixel", False)).absolute()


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
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft file or folder beside `path`, which takes its place only when complete."""
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.draft{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if draft.is_dir() and path.is_dir():
            # A folder cannot replace another in one step. The old one goes only after the swap.
            old = path.rename(draft.with_name(f"{draft.name}.old"))
            draft.rename(path)
            shutil.rmtree(old)
        else:
            draft.replace(path)
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. Check that the disk has room, that "
            "you may write there, and that no other program has the file open."
        ) from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        elif draft.exists():
            draft.unlink()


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
        raise Slide2PixelError(f"{out} is in use. Choose a new name, or pass --overwrite.")


def require_model_place(out: Path, own_files: set[str], overwrite: bool) -> None:
    present = {path.name for path in out.glob("*")} - {".DS_Store"}
    if out.is_file() or present - own_files:
        raise Slide2PixelError(f"{out} holds files that are no model's. Choose a new folder.")
    if present and not overwrite:
        raise Slide2PixelError(f"{out} holds a model. Choose a new folder, or pass --overwrite.")
    with atomic(out.with_name(f".{out.name}.probe")) as probe:  # fail now, not after hours
        probe.touch()
    out.with_name(f".{out.name}.probe").unlink()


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
    write_bytes(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))


def write_record(path: Path, record: BaseModel) -> None:
    write_bytes(path, f"{record.model_dump_json(indent=2)}\n".encode())


def read_record(path: Path, kind: type[Record]) -> Record:
    try:
        return kind.model_validate_json(path.read_bytes())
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
