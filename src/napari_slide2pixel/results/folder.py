"""The results folder: a record per slide, and the ranking that is built from them."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel

from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.drafts import atomic, clear_drafts
from napari_slide2pixel.files.storage import (
    StrPath,
    digest,
    locked,
    read_record,
    write_bytes,
    write_record,
)
from napari_slide2pixel.results.lesions import numbered, place_of
from napari_slide2pixel.results.records import (
    Run,
    SlideRecord,
    ranked,
)
from napari_slide2pixel.results.score_files import (
    LESION_FILES,
    OUTLINES_FILE,
    RECORD_FILE,
    read_scores,
    require_logits,
    write_scores,
)
from napari_slide2pixel.results.scores import Scores

RUN_FILE, RANKING_FILE, CARD_COPY_FILE = "run.json", "ranking.csv", "model-card.json"
THUMBNAIL_FILE, EARLIER_FOLDER = "thumbnail.jpg", "earlier"


class _Cropping(BaseModel, frozen=True):
    cropped: bool
    manifest_said: bool | None


class ResultsFolder:
    """One model's scores for a study, on disk: a record for each slide, and their ranking.

    Scoring more slides into the folder adds them to the ranking. Its records and scores are those
    of one lesion, by default the model's first.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        if not (self.path / RUN_FILE).is_file():
            raise Slide2PixelError(f"{path} is not a results folder: it has no {RUN_FILE}.")
        self.run = read_record(self.path / RUN_FILE, Run)
        self.lesion = self.run.lesions[0]
        self.records = {
            record.name: record
            for folder, _, files in os.walk(self.path / "slides")
            if {RECORD_FILE, *LESION_FILES} & {*files}
            for record in [self._read(Path(folder))]
        }
        self._names_by_content = names_by_content(self.records.values())
        for content in self._names_by_content:
            self._mark_copies(content)

    def for_lesion(self, lesion: str) -> "ResultsFolder":
        """Return the folder as it is now, for reading another lesion's records and scores."""
        lesion = self.run.lesions[place_of(lesion, self.run.lesions)]
        if lesion == self.lesion:
            return self
        other = copy.copy(self)
        other.lesion = lesion
        other.follow(self)
        return other

    @property
    def earlier(self) -> list[Path]:
        """The results of the models that had this folder before, the oldest first."""
        return sorted(run.parent for run in (self.path / EARLIER_FOLDER).glob(f"[!.]*/{RUN_FILE}"))

    def is_same_run(self, other: "ResultsFolder") -> bool:
        return (self.path, self.run.model_sha256) == (other.path, other.run.model_sha256)

    def follow(self, other: "ResultsFolder") -> None:
        """Take the records that a run has added to the same folder."""
        records = other.records.copy().items()
        self.records = {name: record.for_lesion(self.lesion) for name, record in records}
        self._names_by_content = names_by_content(self.records.values())

    @property
    def caption(self) -> str:
        """What the model looks for, and how well it finds this lesion."""
        lines = self.run.caption.splitlines()
        return lines[self.place] if len(lines) == len(self.run.lesions) else self.run.caption

    @property
    def place(self) -> int:
        """Which of the model's lesions it is, from 0."""
        return self.run.lesions.index(self.lesion)

    @classmethod
    @contextmanager
    def writing(
        cls, path: Path, run: Run, make_way: Callable[["ResultsFolder"], bool] = lambda old: False
    ) -> Iterator["ResultsFolder"]:
        """Start a run, new or resumed, that no other can join.

        `make_way` is called with another model's results, and tells whether it has set them aside.
        """
        is_foreign = path.is_file() or (path / RANKING_FILE).exists() or (path / "slides").exists()
        if is_foreign and not (path / RUN_FILE).exists():
            raise Slide2PixelError(
                f"{path} is not a results folder, and holds files that results would mix with. "
                "Choose a new folder."
            )
        busy = f"Another run is writing into {path}. Wait for it, or choose another folder."
        with locked(path / ".run.lock", busy):
            is_new = not (path / RUN_FILE).exists()
            earlier = run if is_new else read_record(path / RUN_FILE, Run)
            if earlier.model_sha256 != run.model_sha256 and not make_way(cls(path)):
                raise Slide2PixelError(
                    f"{path} holds the scores of another model ({earlier.model}, as it then was). "
                    "Choose a new folder."
                )
            is_same = earlier.model_sha256 == run.model_sha256
            before = earlier.earlier_lesions if is_same else earlier.lesions_ever
            clear_drafts(path, in_depth=True)
            write_record(path / RUN_FILE, run.model_copy(update={"earlier_lesions": before}))
            yield cls(path)

    def save(
        self, record: SlideRecord, scores: Sequence[Scores] = (), thumbnail: bytes | None = None
    ) -> None:
        """Store a record, with each lesion's scores if they are new. A failure leaves the old."""
        folder = self._folder(record.name)
        with ExitStack() as drafts:  # all are written before any takes its place, the record last

            def draft(name: str) -> Path:
                return drafts.enter_context(atomic(folder / name))

            write_record(draft(RECORD_FILE), record.as_stored())
            for place, own in enumerate(scores):
                write_scores(own, *(draft(numbered(name, place)) for name in LESION_FILES))
            if scores:
                outlines = [region for own in scores for region in own.outlines.regions]
                write_geojson(draft(OUTLINES_FILE), outlines, record.plane)
            if thumbnail:
                write_bytes(draft(THUMBNAIL_FILE), thumbnail)
        self._list(record.name, record)
        if record.logit is None:
            for name in self._score_files:
                (folder / name).unlink(missing_ok=True)

    def rename(self, name: str, record: SlideRecord) -> None:
        """Store a slide's scores under its new record, and remove the old one."""
        if record.name != name:
            for file in self._score_files:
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
        for file in (*self._score_files, RECORD_FILE):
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

    def scores(self, name: str, lesion: str | None = None) -> Scores:
        """Return a slide's tile scores, after checking that its files agree with each other."""
        lesion = lesion or self.lesion
        record = self.records[name].for_lesion(lesion)
        return read_scores(self._folder(name), record, self.run.lesions.index(lesion))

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
        """Return the folder for a slide's explanations. A changed slide or model gets another."""
        model = [self.run.model_sha256] if self.run.is_improved else []
        version = digest(record.content_hash, record.mpp, *model)[:12]
        return self._folder(record.name) / numbered(f"explanations-{version}", self.place)

    def drop_explanations(self, record: SlideRecord) -> None:
        for file in self._folder(record.name).glob("explanations-*/*.npz"):
            file.unlink()

    def ranked(self) -> list[SlideRecord]:
        return ranked(self.records.copy().values())  # a run may be adding to them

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
        if record.logit is None:
            return record
        if not record.lesion:  # version 1 named it only in the run
            record = record.model_copy(update={"lesion": self.lesion})
        try:
            for place, lesion in enumerate(self.run.lesions):
                require_logits(folder, record.for_lesion(lesion), place)
        except Slide2PixelError as error:
            return record.unscored(str(error))
        return record.for_lesion(self.lesion)

    @property
    def _score_files(self) -> list[str]:
        places = range(len(self.run.lesions))
        own = [numbered(name, place) for name in LESION_FILES for place in places]
        return [*own, THUMBNAIL_FILE, OUTLINES_FILE]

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
