"""An evaluation's folder: each slide's tables, and the tables of all slides together."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.evaluating.examples import PAIR_EXAMPLE, TILE_EXAMPLE, save_example
from napari_slide2pixel.evaluating.experiments import Findings
from napari_slide2pixel.evaluating.summary import TABLES
from napari_slide2pixel.storage import (
    atomic,
    digest,
    file_digest,
    read_record,
    write_record,
    write_table,
)

_DONE_FILE = "done.json"


class _Done(BaseModel, frozen=True):
    source: str
    files: dict[str, str]


def slide_folder(out: Path, name: str) -> Path:
    return out / "slides" / digest(name)[:16]


def saved_source(folder: Path) -> str | None:
    """Return the digest of what a slide's findings came from, if they are whole."""
    with suppress(Slide2PixelError, OSError):
        done = read_record(folder / _DONE_FILE, _Done)
        if all(file_digest(folder / name) == own for name, own in done.files.items()):
            return done.source
    return None


def save_findings(folder: Path, name: str, study: str, findings: Findings, source: str) -> None:
    with atomic(folder) as draft:
        for kind, table in findings.tables().items():
            write_table(
                draft / f"{kind}.csv",
                table.assign(slide=name, study=study)[["slide", "study", *table]],
            )
        for file, example in ((TILE_EXAMPLE, findings.tile), (PAIR_EXAMPLE, findings.pair)):
            if example:
                save_example(draft / file, example)
        files = {path.name: file_digest(path) for path in draft.iterdir()}
        write_record(draft / _DONE_FILE, _Done(source=source, files=files))


def read_tables(folder: Path) -> dict[str, pd.DataFrame]:
    return {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}


def has_truth(folder: Path) -> bool:
    return bool(pd.read_csv(folder / "tiles.csv", nrows=1)["lesion_area"].count())


def join_tables(out: Path, folders: Sequence[Path]) -> None:
    for kind in TABLES:
        parts = [path for folder in folders if (path := folder / f"{kind}.csv").exists()]
        if not parts:
            (out / f"{kind}.csv").unlink(missing_ok=True)
            continue
        with (
            atomic(out / f"{kind}.csv") as draft,
            draft.open("w", encoding="utf-8-sig", newline="") as whole,
        ):
            for number, path in enumerate(parts):
                with path.open(encoding="utf-8-sig", newline="") as part:
                    if number:
                        part.readline()
                    shutil.copyfileobj(part, whole)
