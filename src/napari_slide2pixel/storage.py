"""Atomic writes, and the place of the cache."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import pandas as pd
import platformdirs
from pydantic import BaseModel, ValidationError

from napari_slide2pixel.errors import Slide2PixelError

StrPath = str | os.PathLike[str]
Record = TypeVar("Record", bound=BaseModel)

# What a spreadsheet would run as a formula. A signed number is harmless.
_FORMULA = re.compile(r"(?![+-]?[\d.,]*$)\s*[=+\-@]")


def cache_folder() -> Path:
    """Return the folder for all that can be computed again."""
    return Path(
        os.environ.get("SLIDE2PIXEL_CACHE") or platformdirs.user_cache_dir("slide2pixel", False)
    )


def digest(*parts: object) -> str:
    """Return a key that changes whenever any part does."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
        raise Slide2PixelError(
            f"Cannot write {path}: {error.strerror or error}. Check that the disk has room, that "
            "you may write there, and that no other program has the file open."
        ) from error
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        elif draft.exists():
            draft.unlink()


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file in which users' text stays text when a spreadsheet opens it."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    safe = table.rename(columns=as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(as_text)
    text = safe.to_csv(index=False, lineterminator="\n")
    with atomic(path) as draft:
        # Excel garbles accents without the byte order mark.
        draft.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def write_record(path: Path, record: BaseModel) -> None:
    with atomic(path) as draft:
        draft.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")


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
