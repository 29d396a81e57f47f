"""The results folder: a record per slide, and the ranking that is built from them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import expit

from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.annotations.read import read_regions
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.drafts import atomic, clear_drafts
from napari_slide2pixel.files.storage import (
    DAMAGED_ARRAYS,
    StrPath,
    digest,
    locked,
    read_record,
    write_bytes,
    write_record,
    write_table,
)
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.results.calls import slide_logit, suspected_share
from napari_slide2pixel.results.foci import Foci
from napari_slide2pixel.results.records import (
    Run,
    SlideRecord,
    ranked,
    ranking_table,
    read_for_one_lesion,
)
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.tissue.coverage import Coverage

RUN_FILE, RANKING_FILE, CARD_COPY_FILE = "run.json", "ranking.csv", "model-card.json"
RECORD_FILE, TILES_FILE, ARRAYS_FILE = "slide.json", "tiles.csv", "arrays.npz"
THUMBNAIL_FILE, OUTLINES_FILE = "thumbnail.jpg", "outlines.geojson"
_SCORE_FILES = (TILES_FILE, ARRAYS_FILE, THUMBNAIL_FILE, OUTLINES_FILE)


class _Cropping(BaseModel, frozen=True):
    cropped: bool
    manifest_said: bool | None


class ResultsFolder:
    """One model's scores for a study, on disk: a record for each slide, and their ranking.

    Scoring more slides into the folder adds them to the ranking.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        if not (self.path / RUN_FILE).is_file():
            raise Slide2PixelError(f"{path} is not a results folder: it has no {RUN_FILE}.")
        self.run = read_for_one_lesion(self.path / RUN_FILE, Run)
        self.records = {
            record.name: record
            for folder, _, files in os.walk(self.path / "slides")
            if {RECORD_FILE, TILES_FILE, ARRAYS_FILE} & {*files}
            for record in [self._read(Path(folder))]
        }
        self._names_by_content = names_by_content(self.records.values())
        for content in self._names_by_content:
            self._mark_copies(content)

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
            is_new = not (path / RUN_FILE).exists()
            earlier = run if is_new else read_for_one_lesion(path / RUN_FILE, Run)
            if earlier.model_sha256 != run.model_sha256:
                raise Slide2PixelError(
                    f"{path} holds the scores of another model ({earlier.model}, as it then was). "
                    "Choose a new folder."
                )
            clear_drafts(path, in_depth=True)
            write_record(path / RUN_FILE, run)
            yield cls(path)

    def save(
        self, record: SlideRecord, scores: Scores | None = None, thumbnail: bytes | None = None
    ) -> None:
        """Store a record, with its scores if they are new. A failure leaves the earlier ones."""
        folder = self._folder(record.name)
        with ExitStack() as drafts:  # all are written before any takes its place, the record last

            def draft(name: str) -> Path:
                return drafts.enter_context(atomic(folder / name))

            write_record(draft(RECORD_FILE), record.as_stored())
            if scores:
                write_table(draft(TILES_FILE), scores.tiles)
                write_geojson(draft(OUTLINES_FILE), scores.outlines.regions, record.plane)
                reasons = scores.coverage.reasons
                np.savez_compressed(
                    draft(ARRAYS_FILE),
                    allow_pickle=False,
                    logits=scores.logits,
                    grid=np.array(scores.grid),
                    unexamined=scores.coverage.unexamined,
                    step=scores.coverage.step,
                    unfamiliar=np.array(sorted(scores.unfamiliar), int).reshape(-1, 3),
                    allowance=scores.allowance,
                    **({} if reasons is None else {"reasons": reasons}),
                    **(scores.foci.as_arrays(scores.grid) if scores.foci else {}),
                )
            if thumbnail:
                write_bytes(draft(THUMBNAIL_FILE), thumbnail)
        self._list(record.name, record)
        if record.logit is None:
            for name in _SCORE_FILES:
                (folder / name).unlink(missing_ok=True)

    def rename(self, name: str, record: SlideRecord) -> None:
        """Store a slide's scores under its new record, and remove the old one."""
        if record.name != name:
            for file in _SCORE_FILES:
                if (old := self._folder(name) / file).exists():
                    write_bytes(self._folder(record.name) / file, old.read_bytes())
        self.save(record)
        if record.name != name:
            self.merge(name, into=record.name)

    def merge(self, name: str, *, into: str) -> None:
        """Remove a second listing of a slide. Its name and explanations pass to the one kept."""
        gone, kept = self.records[name], self.records[into]
        former = dict.fromkeys([*kept.former_names, *gone.former_names, name])
        self.save(kept.model_copy(update={"former_names": tuple(former)}))
        for file in self._folder(name).glob("explanations-*/*.npz"):
            with suppress(OSError):  # they can be computed again
                os.renames(file, self._folder(into) / file.parent.name / file.name)
        self.remove(name)

    def remove(self, name: str) -> None:
        folder = self._folder(name)
        for file in (*_SCORE_FILES, RECORD_FILE):
            (folder / file).unlink(missing_ok=True)
        with suppress(OSError):  # it may hold other slides' folders
            folder.rmdir()
        self._list(name, None)

    def names_of(self, content_hash: str | None) -> list[str]:
        """Return the names under which a scan is listed."""
        return sorted(self._names_by_content.get(content_hash or "", ()))

    def names_for(self, name: str, content_hash: str) -> list[str]:
        """Return what a slide that was noted earlier is called now: by content, or else by name."""
        if names := self.names_of(content_hash):
            return names
        if name in self.records:
            return [name]
        return [each.name for each in self.records.copy().values() if name in each.former_names]

    def scores(self, name: str) -> Scores:
        """Return a slide's tile scores, after checking that its files agree with each other."""
        folder, record = self._folder(name), self.records[name]
        with _damage_named(folder):
            table = pd.read_csv(folder / TILES_FILE)
            places = table[list(Tile._fields)].to_numpy(int)
            with (folder / ARRAYS_FILE).open("rb") as file, np.load(file) as arrays:
                logits, unexamined, step = arrays["logits"], arrays["unexamined"], arrays["step"]
                grid = [Tile(*row) for row in places.tolist()]
                foci = _read_foci(folder, arrays, grid) if "foci" in arrays else None
                is_in_place = np.array_equal(places, arrays.get("grid", places))
                reasons, allowance = arrays.get("reasons"), float(arrays.get("allowance", 0))
                unfamiliar = frozenset(Tile(*map(int, row)) for row in arrays.get("unfamiliar", ()))
            _require_agreement(record, logits)
            if not (
                is_in_place
                and len(table) == len(logits)
                and np.allclose(table["score"], expit(logits), 0, 1e-6)
            ):
                raise ValueError(f"{TILES_FILE} was changed")
            partial = record.status == "partial"
            coverage = Coverage(
                record.scored_share or 0, partial, unexamined, int(step), reasons, record.mpp or 0
            )
            exact, lesion = table["exact"].to_numpy(bool), self.run.lesion
            scores = Scores(
                grid,
                logits,
                exact,
                coverage,
                record.strangeness,
                lesion,
                foci,
                unfamiliar,
                allowance,
            )
            if foci:
                _require_same_areas(record, scores)
            return scores

    def is_cropped(self, record: SlideRecord) -> bool | None:
        """Tell whether QuPath crops a slide; None if neither a reader nor the manifest has said.

        A reader's choice holds until the manifest's column changes.
        """
        with suppress(Slide2PixelError):
            choice = read_record(self._cropping_file(record), _Cropping)
            if choice.manifest_said == record.cropped:
                return choice.cropped
        return record.cropped

    def set_cropped(self, record: SlideRecord, cropped: bool) -> None:
        choice = _Cropping(cropped=cropped, manifest_said=record.cropped)
        write_record(self._cropping_file(record), choice)

    def thumbnail(self, name: str) -> Path:
        return self._folder(name) / THUMBNAIL_FILE

    def explanations(self, record: SlideRecord) -> Path:
        """Return the folder for a slide's explanations. A changed slide gets another."""
        version = digest(record.content_hash, record.mpp)[:12]
        return self._folder(record.name) / f"explanations-{version}"

    def ranked(self) -> list[SlideRecord]:
        return ranked(self.records.copy().values())  # a run may be adding to them

    def write_ranking(self, reviewed: Iterable[SlideRecord] = ()) -> pd.DataFrame:
        """Write the ranking, in which the `reviewed` records take the place of the model's."""
        table = ranking_table(self.records.copy(), reviewed, self.run.lesion)
        write_table(self.path / RANKING_FILE, table)
        return table

    def _cropping_file(self, record: SlideRecord) -> Path:
        return self.path / "cropping" / f"{digest(record.content_hash or record.name)[:16]}.json"

    def _list(self, name: str, record: SlideRecord | None) -> None:
        before = self.records.get(name)
        if before and before.content_hash:
            self._names_by_content[before.content_hash].discard(name)
        if record is None:
            del self.records[name]
        else:
            self.records[name] = record.model_copy(update={"copy_of": ""})
            if record.content_hash:
                self._names_by_content.setdefault(record.content_hash, set()).add(name)
        for each in filter(None, (before, record)):
            self._mark_copies(each.content_hash)

    def _mark_copies(self, content_hash: str | None) -> None:
        same = [self.records[name] for name in self.names_of(content_hash)]
        if len(same) > 1:
            same.sort(key=_least_fit_to_count)
        for record in same:
            if record.copy_of != (original := "" if record is same[0] else same[0].name):
                self.records[record.name] = record.model_copy(update={"copy_of": original})

    def _read(self, folder: Path) -> SlideRecord:
        """Return a slide's record. A damaged one says so, and has no score."""
        name = folder.relative_to(self.path / "slides").as_posix()
        try:
            record = read_record(folder / RECORD_FILE, SlideRecord)
            if record.name != name and not self._folder(record.name).samefile(folder):
                raise Slide2PixelError("It is another slide's.")
        except (Slide2PixelError, OSError):
            damaged = f"{folder / RECORD_FILE} is damaged. Score the slide again."
            return SlideRecord(name=name, path="", message=damaged)
        try:
            if record.logit is not None:
                with _damage_named(folder), (folder / ARRAYS_FILE).open("rb") as file:
                    _require_agreement(record, np.load(file)["logits"])
        except Slide2PixelError as error:
            return record.unscored(str(error))
        if record.logit is not None and not record.lesion:  # version 1 named it only in the run
            return record.model_copy(update={"lesion": self.run.lesion})
        return record

    def _folder(self, name: str) -> Path:
        if Path(name).anchor or ".." in Path(name).parts:
            raise Slide2PixelError(f"{self.path} is damaged: {name!r} is not a slide's name.")
        return self.path / "slides" / name


def names_by_content(records: Iterable[SlideRecord]) -> dict[str, set[str]]:
    names: dict[str, set[str]] = {}
    for record in records:
        if record.content_hash:
            names.setdefault(record.content_hash, set()).add(record.name)
    return names


def _least_fit_to_count(record: SlideRecord) -> tuple[bool, ...]:
    is_gone = not os.path.exists(record.path)  # noqa: PTH110, of any system
    return record.unlisted, record.logit is None, not record.cell("dose"), is_gone


def _read_foci(folder: Path, arrays: Mapping[str, NDArray[np.float64]], grid: list[Tile]) -> Foci:
    try:
        regions, _ = read_regions(folder / OUTLINES_FILE)
    except Slide2PixelError as error:
        raise ValueError(f"{OUTLINES_FILE} cannot be read") from error
    return Foci.from_arrays(arrays, [region.geometry for region in regions], grid)


def _require_same_areas(record: SlideRecord, scores: Scores) -> None:
    drawn = sum(each.geometry.area for each in scores.outlines.regions) * (record.mpp or 0) ** 2
    # A call need not follow from the tiles alone.
    measured = {
        name: value for name, value in scores.figures.items() if name not in ("call", "doubts")
    }
    is_as_drawn = np.isclose(drawn / 1e6, record.lesion_mm2 or 0, rtol=1e-3, atol=0)
    if record.model_dump(include=set(measured)) != measured or not is_as_drawn:
        raise ValueError(f"{RECORD_FILE} disagrees with its outlines")


def _require_agreement(record: SlideRecord, logits: NDArray[np.float64]) -> None:
    stated = (record.tiles, record.logit, record.share_above_half)
    if stated != (len(logits), slide_logit(logits), suspected_share(logits)):
        raise ValueError(f"{RECORD_FILE} disagrees with its tiles")


@contextmanager
def _damage_named(folder: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGED_ARRAYS, TypeError, IndexError) as error:
        raise Slide2PixelError(
            f"The scores in {folder} are damaged ({error}). Score the slide again."
        ) from error
