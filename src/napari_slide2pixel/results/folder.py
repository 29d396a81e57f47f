"""The results folder: a record per slide, and the ranking that is built from them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.results.records import Run, SlideRecord, ranked, ranking_table
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.storage import (
    DAMAGED_ARRAYS,
    StrPath,
    atomic,
    digest,
    locked,
    read_record,
    write_bytes,
    write_record,
    write_table,
)
from napari_slide2pixel.tissue.grid import Coverage

RUN_FILE, RANKING_FILE, CARD_COPY_FILE = "run.json", "ranking.csv", "model-card.json"
RECORD_FILE, TILES_FILE, ARRAYS_FILE = "slide.json", "tiles.csv", "arrays.npz"
THUMBNAIL_FILE = "thumbnail.jpg"


class ResultsFolder:
    """Holds one model's scores. Scoring more slides into it adds them to the ranking."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        if not (self.path / RUN_FILE).is_file():
            raise Slide2PixelError(f"{path} is not a results folder: it has no {RUN_FILE}.")
        self.run = read_record(self.path / RUN_FILE, Run)
        self.records = {
            record.name: record
            for folder, _, files in os.walk(self.path / "slides")
            if RECORD_FILE in files and (record := self._read(Path(folder, RECORD_FILE)))
        }

    @classmethod
    @contextmanager
    def writing(cls, path: Path, run: Run) -> Iterator["ResultsFolder"]:
        """Start a run, new or resumed, that no other can join."""
        is_foreign = path.is_file() or (path / RANKING_FILE).exists() or (path / "slides").exists()
        if is_foreign and not (path / RUN_FILE).exists():
            raise Slide2PixelError(
                f"{path} is not a results folder, and holds files that results would mix with. "
                "Choose a new folder."
            )
        busy = f"Another run is writing into {path}. Wait for it, or choose another folder."
        with locked(path / ".run.lock", busy):
            earlier = read_record(path / RUN_FILE, Run) if (path / RUN_FILE).exists() else run
            if earlier.model_sha256 != run.model_sha256:
                raise Slide2PixelError(
                    f"{path} holds the scores of another model ({earlier.model}, as it then was). "
                    "Choose a new folder."
                )
            write_record(path / RUN_FILE, run)
            yield cls(path)

    def save(
        self, record: SlideRecord, scores: Scores | None = None, thumbnail: bytes | None = None
    ) -> None:
        folder = self._folder(record.name)
        if scores:
            # The record vouches for the tables beside it, so it is withdrawn while they change.
            if (before := self.records.get(record.name)) and before.logit is not None:
                stopped = "The run stopped while it was saving this slide."
                self.save(SlideRecord(name=record.name, path=record.path, message=stopped))
            write_table(folder / TILES_FILE, scores.tiles)
            with atomic(folder / ARRAYS_FILE) as arrays:
                unexamined, step = scores.coverage.unexamined, scores.coverage.step
                np.savez_compressed(arrays, logits=scores.logits, unexamined=unexamined, step=step)
        if thumbnail:
            write_bytes(folder / THUMBNAIL_FILE, thumbnail)
        write_record(folder / RECORD_FILE, record)
        self.records[record.name] = record
        if record.logit is None:
            for name in (TILES_FILE, ARRAYS_FILE, THUMBNAIL_FILE):
                (folder / name).unlink(missing_ok=True)

    def scores(self, name: str) -> Scores:
        folder, record = self._folder(name), self.records[name]
        try:
            table = pd.read_csv(folder / TILES_FILE)
            with (folder / ARRAYS_FILE).open("rb") as file, np.load(file) as arrays:
                logits, unexamined, step = arrays["logits"], arrays["unexamined"], arrays["step"]
            partial = record.status == "partial"
            coverage = Coverage(record.scored_share or 0, partial, unexamined, int(step))
            if len(table) != len(logits) or not np.allclose(table["score"], expit(logits), 0, 1e-6):
                raise ValueError(f"{TILES_FILE} was changed")
            grid = [Tile(*row) for row in table[list(Tile._fields)].to_numpy(int).tolist()]
            return Scores(grid, logits, table["exact"].to_numpy(bool), coverage, record.strangeness)
        except DAMAGED_ARRAYS as error:
            raise Slide2PixelError(
                f"The scores in {folder} are damaged ({error}). Score the slide again."
            ) from error

    def thumbnail(self, name: str) -> Path:
        return self._folder(name) / THUMBNAIL_FILE

    def explanations(self, record: SlideRecord) -> Path:
        """Return the folder for a slide's explanations. A changed slide gets another."""
        version = digest(record.content_hash, record.mpp)[:12]
        return self._folder(record.name) / f"explanations-{version}"

    def ranked(self) -> list[SlideRecord]:
        return ranked(self.records.copy().values())  # a run may be adding to them

    def write_ranking(self) -> pd.DataFrame:
        table = ranking_table(self.records.values())
        write_table(self.path / RANKING_FILE, table)
        return table

    def _read(self, file: Path) -> SlideRecord:
        try:
            return read_record(file, SlideRecord)
        except Slide2PixelError:
            name = file.parent.relative_to(self.path / "slides").as_posix()
            return SlideRecord(name=name, path="", message=f"{file} is damaged. Score it again.")

    def _folder(self, name: str) -> Path:
        if Path(name).anchor or ".." in Path(name).parts:
            raise Slide2PixelError(f"{self.path} is damaged: {name!r} is not a slide's name.")
        return self.path / "slides" / name
