"""What a results folder records of its run, and of each slide."""

import math
from collections.abc import Iterable
from importlib.metadata import version
from typing import Literal

import pandas as pd
from pydantic import BaseModel, Field
from scipy.special import expit

from napari_slide2pixel.geometry import Box

WAITING = "The run has not reached this slide."
_NUMBERS = {"rank": "Int64", "score": "float", "tiles": "Int64", "scored_share": "float"}


def _versions() -> dict[str, str]:
    packages = ("napari-slide2pixel", "torch", "onnxruntime", "tifffile")
    return {name: version(name) for name in packages}


class Run(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    model: str
    model_sha256: str
    lesion: str
    caption: str
    settings: dict[str, bool]
    versions: dict[str, str] = Field(default_factory=_versions)


class SlideRecord(BaseModel, frozen=True):
    """What became of one slide, and what produced it."""

    name: str
    path: str
    status: Literal["scored", "partial", "not scored"] = "not scored"
    message: str = ""
    logit: float | None = None
    tiles: int | None = None
    scored_share: float | None = None
    share_above_half: float | None = None
    strangeness: float | None = None
    mpp: float | None = None
    size: tuple[int, int] | None = None
    bounds: Box | None = None
    content_hash: str | None = None
    settings_hash: str | None = None
    annotations: str | None = None
    cropped: bool | None = None
    """Whether QuPath crops the slide, by the manifest; None where that does not say."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The manifest's row, but for the slide's path."""

    @property
    def score(self) -> float | None:
        return None if self.logit is None else float(expit(self.logit))

    @property
    def is_unfamiliar(self) -> bool:
        return (self.strangeness or 0) > 1

    @property
    def short_message(self) -> str:
        """The message without the slide's path, for a place that names the slide."""
        return self.message.replace(self.path, "The file") if self.path else self.message

    def cell(self, column: str) -> str:
        return self.columns.get(column, "")


def ranked(records: Iterable[SlideRecord]) -> list[SlideRecord]:
    """Return the records, highest score first, and last those not scored."""
    return sorted(records, key=lambda r: (math.inf if r.logit is None else -r.logit, r.name))


def ranking_table(records: Iterable[SlideRecord]) -> pd.DataFrame:
    rows = [_row(rank, record) for rank, record in enumerate(ranked(records), 1)]
    return pd.DataFrame(rows).astype(_NUMBERS)


def _row(rank: int, record: SlideRecord) -> dict[str, object]:
    row: dict[str, object] = {
        "rank": None if record.logit is None else rank,
        "slide": record.name,
        "score": record.score,
        "tiles": record.tiles,
        "status": record.status,
        "message": record.message,
        "path": record.path,
        "scored_share": record.scored_share and round(record.scored_share, 3),
        "share_above_half": record.share_above_half,
        "unfamiliar": None if record.strangeness is None else record.is_unfamiliar,
    }
    for column, text in record.columns.items():
        row[f"manifest_{column}" if column.casefold() in row else column] = text
    return row
