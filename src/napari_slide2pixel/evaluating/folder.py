"""An evaluation's folder: each slide's tables, and the tables of all slides together."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.evaluating.experiments import Measurements
from napari_slide2pixel.evaluating.illustrations import (
    PAIR_FILE,
    SLIDE_FILE,
    TILE_FILE,
    save_illustration,
)
from napari_slide2pixel.evaluating.summary import TABLES
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import (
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
    """Return the digest of what a slide's measurements came from, if they are whole."""
    with suppress(Slide2PixelError, OSError):
        done = read_record(folder / _DONE_FILE, _Done)
        if all(file_digest(folder / name) == own for name, own in done.files.items()):
            return done.source
    return None


def save_measurements(
    folder: Path, name: str, study: str, measurements: Measurements, source: str
) -> None:
    with atomic(folder) as draft:
        for kind, table in measurements.tables().items():
            write_table(
                draft / f"{kind}.csv",
                table.assign(slide=name, study=study)[["slide", "study", *table]],
            )
        for file, illustration in (
            (TILE_FILE, measurements.tile),
            (PAIR_FILE, measurements.pair),
            (SLIDE_FILE, measurements.slide),
        ):
            if illustration:
                save_illustration(draft / file, illustration)
        files = {path.name: file_digest(path) for path in draft.iterdir()}
        write_record(draft / _DONE_FILE, _Done(source=source, files=files))


def read_tables(folder: Path) -> dict[str, pd.DataFrame]:
    return {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}


def read_slide_rows(folder: Path) -> pd.DataFrame:
    """Return a cell model's rows for whole slides, of one slide's folder or of the evaluation."""
    return pd.read_csv(folder / "slides.csv")


def has_truth(folder: Path) -> bool:
    if not (folder / "tiles.csv").exists():
        return bool(read_slide_rows(folder)["annotated_mm2"].count())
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
