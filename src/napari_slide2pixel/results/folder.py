"""The results folder: a record per slide, and the ranking that is built from them."""

import math
import zipfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import expit

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.results.names import unique_names
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.storage import atomic, read_record, write_record, write_table
from napari_slide2pixel.tissue.grid import Coverage

RUN_FILE, RANKING_FILE = "run.json", "ranking.csv"
RECORD_FILE, TILES_FILE, ARRAYS_FILE = "slide.json", "tiles.csv", "arrays.npz"
RANKING_COLUMNS = ["rank", "slide", "score", "tiles", "status", "message", "path", "scored_share"]


class Run(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    model: str
    model_sha256: str
    lesion: str
    caption: str
    settings: dict[str, bool]
    versions: dict[str, str]


class SlideRecord(BaseModel, frozen=True):
    """What became of one slide, and what produced it."""

    name: str
    path: str
    status: Literal["scored", "partial", "not scored"]
    message: str = ""
    logit: float | None = None
    tiles: int | None = None
    scored_share: float | None = None
    mpp: float | None = None
    content_hash: str | None = None
    annotations: str | None = None
    columns: dict[str, str] = {}
    """The manifest's row, but for the slide's path."""


def package_versions() -> dict[str, str]:
    return {
        name: version(name) for name in ("napari-slide2pixel", "torch", "onnxruntime", "tifffile")
    }


class ResultsFolder:
    """Holds one model's scores. Scoring more slides into it adds them to the ranking."""

    def __init__(self, path: Path) -> None:
        if not (path / RUN_FILE).is_file():
            raise Slide2PixelError(f"{path} is not a results folder: it has no {RUN_FILE}.")
        self.path = path
        self.run = read_record(path / RUN_FILE, Run)
        found = (read_record(file, SlideRecord) for file in path.glob(f"slides/**/{RECORD_FILE}"))
        self.records = {record.name: record for record in found}

    @classmethod
    def start(cls, path: Path, run: Run) -> "ResultsFolder":
        if (path / RUN_FILE).exists():
            if (earlier := read_record(path / RUN_FILE, Run)).model_sha256 != run.model_sha256:
                raise Slide2PixelError(
                    f"{path} holds the scores of another model ({earlier.model}, as it then was). "
                    "Choose a new folder."
                )
        elif path.is_file() or (path / RANKING_FILE).exists() or (path / "slides").exists():
            raise Slide2PixelError(
                f"{path} is not a results folder, and holds files that results would mix with. "
                "Choose a new folder."
            )
        write_record(path / RUN_FILE, run)
        return cls(path)

    def names_for(self, slides: Iterable[Path]) -> dict[Path, str]:
        return unique_names(slides, {Path(r.path): name for name, r in self.records.items()})

    def save(self, record: SlideRecord, scores: Scores | None) -> None:
        folder = self._folder(record.name)
        # The record vouches for the tables beside it, so it goes first and comes back last.
        with atomic(folder / RECORD_FILE) as draft:
            (folder / RECORD_FILE).unlink(missing_ok=True)
            if scores is None:
                (folder / TILES_FILE).unlink(missing_ok=True)
                (folder / ARRAYS_FILE).unlink(missing_ok=True)
            else:
                write_table(folder / TILES_FILE, scores.tiles)
                with atomic(folder / ARRAYS_FILE) as arrays:
                    unexamined, step = scores.coverage.unexamined, scores.coverage.step
                    np.savez_compressed(
                        arrays, logits=scores.logits, unexamined=unexamined, step=step
                    )
            write_record(draft, record)
        self.records[record.name] = record

    def scores(self, name: str) -> Scores:
        folder, record = self._folder(name), self.records[name]
        try:
            table = pd.read_csv(folder / TILES_FILE)
            with np.load(folder / ARRAYS_FILE) as arrays:
                logits, unexamined, step = arrays["logits"], arrays["unexamined"], arrays["step"]
            partial = record.status == "partial"
            coverage = Coverage(record.scored_share or 0, partial, unexamined, int(step))
            if not np.allclose(table["score"], expit(logits), atol=1e-6):
                raise ValueError(f"{TILES_FILE} was changed")
            grid = [Tile(*row) for row in table[list(Tile._fields)].to_numpy(int).tolist()]
            return Scores(grid, logits, table["exact"].to_numpy(bool), coverage)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise Slide2PixelError(
                f"The scores in {folder} are damaged ({error}). Score the slide again."
            ) from error

    def ranked(self) -> list[SlideRecord]:
        """Return the records, highest score first, and last those not scored."""
        return sorted(
            self.records.values(), key=lambda r: (math.inf if r.logit is None else -r.logit, r.name)
        )

    def write_ranking(self) -> pd.DataFrame:
        rows = [_ranking_row(rank, record) for rank, record in enumerate(self.ranked(), 1)]
        table = pd.DataFrame(rows, columns=None if rows else RANKING_COLUMNS)
        table = table.astype(
            {"rank": "Int64", "score": float, "tiles": "Int64", "scored_share": float}
        )
        write_table(self.path / RANKING_FILE, table)
        return table

    def _folder(self, name: str) -> Path:
        folder = self.path / "slides" / name
        if not folder.resolve().is_relative_to((self.path / "slides").resolve()):
            raise Slide2PixelError(f"{self.path} is damaged: {name!r} is not a slide's name.")
        return folder


def _ranking_row(rank: int, record: SlideRecord) -> dict[str, object]:
    row: dict[str, object] = {
        "rank": None if record.logit is None else rank,
        "slide": record.name,
        "score": None if record.logit is None else expit(record.logit),
        "tiles": record.tiles,
        "status": record.status,
        "message": record.message,
        "path": record.path,
        "scored_share": record.scored_share and round(record.scored_share, 3),
    }
    for column, text in record.columns.items():
        row[f"manifest_{column}" if column.casefold() in row else column] = text
    return row
