"""What a results folder records of its run, and of each slide."""

import math
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, Field, model_validator
from scipy.special import expit

from napari_slide2pixel.geometry import Box
from napari_slide2pixel.results.amounts import score_text
from napari_slide2pixel.results.calls import (
    Call,
    Controls,
    call_of,
    doubts_about,
    slide_call_text,
    unfamiliar_foci_text,
)

WAITING = "The run has not reached this slide."
ROW_FIELDS = {"path", "annotations", "cropped", "columns", "manifest"}
"""The fields of a record that come from the list of slides."""
IDENTITY_FIELDS = {"content_hash", "file_bytes", "size", "bounds", "plane", "former_names"}
"""Those by which its scan is known again."""
_AREAS = ("lesion_mm2", "lesion_share", "foci", "largest_focus_mm2")
_CONTROLS = ("controls_lowest", "controls_highest", "controls_lowest_mm2", "controls_highest_mm2")
_NUMBERS = dict.fromkeys(
    ("score", "score_at_most", "model_score", "scored_share", *_AREAS, *_CONTROLS), "float"
)
_NUMBERS |= dict.fromkeys(
    ("rank", "tiles", "foci", "dismissed_foci", "unfamiliar_foci", "controls"), "Int64"
)


def _versions() -> dict[str, str]:
    packages = ("napari-slide2pixel", "torch", "onnxruntime", "tifffile")
    return {name: version(name) for name in packages}


class Run(BaseModel, frozen=True):
    """A results folder's run.json: the model, settings and versions that gave its scores."""

    format_version: Literal[2] = 2
    model: str
    model_sha256: str
    lesions: tuple[str, ...] = Field(min_length=1)
    caption: str
    settings: dict[str, bool]
    is_improved: bool = False
    """Whether its model was made from another, whose results it may have taken over."""
    earlier_lesions: tuple[str, ...] = ()
    """Those of the models that had the folder before."""
    versions: dict[str, str] = Field(default_factory=_versions)

    @property
    def lesions_ever(self) -> tuple[str, ...]:
        """All that its models have looked for. An entry that names no lesion means the first."""
        return (*self.earlier_lesions, *self.lesions)

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, stored: Any) -> Any:
        if isinstance(stored, dict) and stored.get("format_version") == 1:
            return stored | {"format_version": 2, "lesions": [stored.get("lesion")]}
        return stored


class LesionFigures(BaseModel, frozen=True):
    """What a model says of one lesion on one slide."""

    lesion: str = ""
    logit: float | None = None
    score_at_most: float | None = None
    """Set only where the score is approximate."""
    call: Call | None = None
    doubts: tuple[str, ...] = ()
    """Why a low score would not clear it."""
    unfamiliar_foci: int = 0
    share_above_half: float | None = None
    lesion_mm2: float | None = None
    lesion_share: float | None = None
    foci: int | None = None
    largest_focus_mm2: float | None = None


_LESION_FIELDS = set(LesionFigures.model_fields)


class SlideRecord(LesionFigures, frozen=True):
    """One slide's entry in a results folder: its score or its fault, and what produced it.

    Its own figures are those of one lesion. `for_lesion` gives another's.
    """

    name: str
    path: str
    status: Literal["scored", "partial", "not scored"] = "not scored"
    message: str = ""
    other_lesions: tuple[LesionFigures, ...] = ()
    tiles: int | None = None
    scored_share: float | None = None
    strangeness: float | None = None
    mpp: float | None = None
    size: tuple[int, int] | None = None
    bounds: Box | None = None
    plane: int = 0
    content_hash: str | None = None
    settings_hash: str | None = None
    annotations: str | None = None
    cropped: bool | None = None
    """Whether QuPath crops the slide, by the manifest; None where that does not say."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The manifest's row, but for the slide's path."""
    manifest: str | None = None
    file_bytes: int | None = None
    """The size of the file at `path`, by which a change shows even if it no longer opens."""
    former_names: tuple[str, ...] = ()
    not_refreshed: str = ""
    """Why the last attempt to score it again failed. The score is from before."""
    setting: str = ""
    """The setting that would mend the last attempt, as in `Slide2PixelError`."""
    unlisted: bool = False
    """Whether its study's manifest no longer lists it."""
    copy_of: str = Field(default="", exclude=True)
    """The slide of the same content that counts in its place. The results folder sets it."""
    controls: Controls | None = Field(default=None, exclude=True)
    """Its cohort's controls. Only a record that is to be shown has them."""

    @model_validator(mode="before")
    @classmethod
    def _from_stored(cls, stored: Any) -> Any:
        """Take the figures out of `lesions`. Version 1 had them at the top, and had no call."""
        match stored:
            case {"lesions": [dict(figures), *others]}:
                return stored | figures | {"other_lesions": others}
            case {"logit": float(logit)} if "call" not in stored:
                is_unfamiliar = (stored.get("strangeness") or 0) > 1
                doubts = doubts_about(
                    stored.get("scored_share") or 0, {}, is_unfamiliar=is_unfamiliar
                )
                return stored | {"call": call_of(float(expit(logit)), doubts), "doubts": doubts}
        return stored

    def as_stored(self) -> dict[str, object]:
        """Return the content of slide.json, which lists the figures lesion by lesion."""
        scored = () if self.logit is None else (self, *self.other_lesions)
        lesions = [each.model_dump(include=_LESION_FIELDS) for each in scored]
        return self.model_dump(exclude={*_LESION_FIELDS, "other_lesions"}) | {"lesions": lesions}

    def for_lesion(self, lesion: str) -> "SlideRecord":
        """Return the record with another lesion's figures as its own."""
        if self.logit is None or self.lesion == lesion:
            return self
        everyone = (LesionFigures(**self.model_dump(include=_LESION_FIELDS)), *self.other_lesions)
        figures = {each.lesion: each for each in everyone}
        if not (own := figures.pop(lesion, None)):
            return self.unscored(f"Its record says nothing of {lesion}. Score the slide again.")
        return self.model_copy(update={**dict(own), "other_lesions": tuple(figures.values())})

    @property
    def uncounted(self) -> str:
        """Why statistics leave it out; empty if they count it."""
        if self.unlisted:
            return "The manifest no longer lists it."
        return f"It is the same scan as {self.copy_of}." if self.copy_of else ""

    @property
    def is_counted(self) -> bool:
        return not self.uncounted

    @property
    def has_failed(self) -> bool:
        """Whether it still waits for the score that was last asked for."""
        return not self.unlisted and (self.logit is None or bool(self.not_refreshed))

    @property
    def score(self) -> float | None:
        return None if self.logit is None else float(expit(self.logit))

    @property
    def score_text(self) -> str:
        return "" if self.score is None else score_text(self.score, self.score_at_most)

    @property
    def is_unfamiliar(self) -> bool:
        return (self.strangeness or 0) > 1

    @property
    def call_text(self) -> str:
        if not self.call:
            return "not scored"
        return slide_call_text(self.lesion, self.call, self.scored_share or 0)

    @property
    def call_notes(self) -> str:
        """The reasons for `check`, and any warning about the foci. They betray the score."""
        notes = [each for each in self.doubts if self.call == "check" and each not in self.message]
        notes.append(unfamiliar_foci_text(self.unfamiliar_foci, are_tiles=self.foci is None))
        return " ".join(filter(None, notes))

    @property
    def full_message(self) -> str:
        """All that a reader must know of this score."""
        return f"{self.call_notes} {self._faults}".strip()

    @property
    def _faults(self) -> str:
        sentences = [self.message]
        if self.not_refreshed:
            sentences.append(f"Not refreshed, so this is the earlier score: {self.not_refreshed}")
        if self.uncounted:
            sentences.append(f"Not counted in statistics. {self.uncounted}")
        return " ".join(filter(None, sentences))

    @property
    def remarks(self) -> str:
        """The full message without the slide's path, for a place that names the slide."""
        return f"{self.call_notes} {self.blind_remarks}".strip()

    @property
    def blind_remarks(self) -> str:
        """Those of the remarks that say nothing of the score."""
        return self._faults.replace(self.path, "The file") if self.path else self._faults

    def beside(self, controls: Controls) -> "SlideRecord":
        """Return a scored slide's record with its controls, and the call that they leave."""
        assert self.call
        assert self.logit is not None
        call, doubts = controls.revise(self.call, self.doubts, self.logit)
        return self.model_copy(update={"controls": controls, "call": call, "doubts": doubts})

    def unscored(self, message: str) -> "SlideRecord":
        """Return the record with no score. What it says of the slide itself is kept."""
        kept = self.model_dump(include={*ROW_FIELDS, *IDENTITY_FIELDS, "name", "unlisted"})
        return SlideRecord(**kept, message=message)

    def cell(self, column: str) -> str:
        return self.columns.get(column, "")


def ranked(records: Iterable[SlideRecord]) -> list[SlideRecord]:
    """Return the records, highest score first, and last those not scored."""
    return sorted(records, key=lambda r: (math.inf if r.logit is None else -r.logit, r.name))


def ranking_table(
    records: Mapping[str, SlideRecord], reviewed: Iterable[SlideRecord], lesion: str
) -> pd.DataFrame:
    """Return a lesion's ranking. `reviewed` are slides after dismissals, beside their controls."""
    shown = ranked({**records, **{record.name: record for record in reviewed}}.values())
    rows = [_row(rank, each, records[each.name], lesion) for rank, each in enumerate(shown, 1)]
    return pd.DataFrame(rows).astype(_NUMBERS)


def _row(rank: int, record: SlideRecord, own: SlideRecord, lesion: str) -> dict[str, object]:
    row: dict[str, object] = {
        "rank": None if record.logit is None else rank,
        "slide": record.name,
        "score": record.score,
        "tiles": record.tiles,
        "status": record.status,
        "message": record.full_message,
        "path": record.path,
        "scored_share": record.scored_share and math.floor(1000 * record.scored_share) / 1000,
        "share_above_half": record.share_above_half,
        "unfamiliar": None if record.strangeness is None else record.is_unfamiliar,
        "lesion": lesion,
        "call": record.call,
        **{name: getattr(record, name) for name in _AREAS},
        "dismissed_foci": None if own.foci is None else own.foci - (record.foci or 0),
        "model_score": own.score,
        "refreshed": None if record.logit is None else not record.not_refreshed,
        "counted": record.is_counted,
        "unfamiliar_foci": None if record.strangeness is None else record.unfamiliar_foci,
        **dict.fromkeys(("controls", *_CONTROLS)),
        "approximate": None if record.logit is None else record.score_at_most is not None,
        "score_at_most": record.score_at_most,
    }
    if controls := record.controls:
        ranges = (*expit(controls.logits), *(controls.mm2 or (None, None)))
        row |= {"controls": controls.slides, **dict(zip(_CONTROLS, ranges, strict=True))}
    for column, text in record.columns.items():
        row[f"manifest_{column}" if column.casefold() in row else column] = text
    return row
