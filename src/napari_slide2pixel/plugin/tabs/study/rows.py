"""What the study's table shows in each cell, and in which order."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap

from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.plugin.qt.controls import plain_tooltip, tissue_icon
from napari_slide2pixel.results.amounts import area_text, examined_text
from napari_slide2pixel.results.calls import CUT_OFF, call_label
from napari_slide2pixel.results.records import WAITING, SlideRecord
from napari_slide2pixel.review.blind import Blinding, blind_order
from napari_slide2pixel.review.verdicts import ReviewedSlide
from napari_slide2pixel.statistics.doses import dose_levels

RANK, SLIDE, SCORE, CALL, SHARE, AREA, FOCI, STUDY, DOSE, VERDICT = range(10)
COLUMNS = [
    ("#", 26, "The rank by score. A score marked ≈ rests on the quick first look."),
    ("Slide", 92, "Click a slide to open it. Page Down and Page Up step through them."),
    ("Score", 44, "Of the highest tile. In brackets: the model's own, before dismissals."),
    ("Call", 74, "Check means that the score cannot be relied on. Point at it for the reason."),
    (f">{CUT_OFF}", 48, f"The share of the slide's tiles that score above {CUT_OFF}."),
    ("mm²", 48, "The outlined area, without the dismissed foci."),
    ("Foci", 34, "The number of foci, without the dismissed ones."),
    ("Study", 44, "From the manifest."),
    ("Dose", 54, "From the manifest."),
    ("Verdict", 62, "The first reader's verdict, or the agreed one."),
]
_ROOT = QModelIndex()
_ItemRole = Qt.ItemDataRole


class SlideRows(QAbstractTableModel):
    """A study's slides, filtered and sorted. Failed ones stay at the top, and waiting ones last."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[ReviewedSlide] = []
        self.all: list[ReviewedSlide] = []
        self.wanted, self.order = "", (RANK, False)
        self.thumbnail_of: Callable[[str], Path] = Path
        self.blinding: Blinding | None = None

    def is_hidden(self, slide: ReviewedSlide) -> bool:
        return self.blinding is not None and self.blinding.hides(slide)

    def remarks(self, slide: ReviewedSlide) -> str:
        return slide.record.blind_remarks if self.is_hidden(slide) else slide.record.remarks

    def arrange(self) -> None:
        terms, (column, descending) = comparable(self.wanted).split(), self.order
        rows = [slide for slide in self.all if not terms or self._matches(slide, terms)]
        levels = dose_levels({slide.record.cell("dose") for slide in rows} - {""}) or {}

        def key(slide: ReviewedSlide) -> Any:
            record = slide.record
            numbers = {RANK: slide.rank, SCORE: record.logit, SHARE: record.share_above_half}
            numbers |= {AREA: record.lesion_mm2, FOCI: record.foci}
            if levels and column == DOSE:
                return levels.get(record.cell("dose"), -1)
            return numbers[column] or 0 if column in numbers else _natural(self.text(slide, column))

        scored = [slide for slide in rows if slide.rank]
        if self.blinding and self.blinding.hides_study:
            scored = blind_order(scored)
        else:
            scored.sort(key=key, reverse=descending)
        self.beginResetModel()
        waiting = [slide for slide in rows if not slide.rank and slide.record.message == WAITING]
        failed = [slide for slide in rows if not slide.rank and slide.record.message != WAITING]
        self.rows = failed + scored + waiting
        self.endResetModel()

    def text(self, slide: ReviewedSlide, column: int) -> str:
        record = slide.record
        if column == SCORE and record.score is None:
            return f"NOT SCORED\n{record.remarks}"
        if column == SLIDE:
            return f"{record.name}\n{', '.join(_flags(record))}".strip()
        if column == STUDY:
            return record.cell("study")
        if self.is_hidden(slide) and column != VERDICT:
            return ""
        if column == SCORE:
            own = f"\n({slide.model_score:.2f})" if slide.model_score != record.score else ""
            return f"{record.score_text}{own}"
        if column == CALL:
            return _call(record)
        first, *others = slide.verdict_text.split(", ")
        verdict = "\n".join([first, *others[-1:]])  # two lines fit, and a warning beats the grade
        if column == SHARE:
            return _percent(record.share_above_half)
        if column == AREA:
            return "" if record.lesion_mm2 is None else area_text(record.lesion_mm2)
        if column == FOCI:
            return "" if record.foci is None else str(record.foci)
        return str({RANK: slide.rank, DOSE: record.cell("dose"), VERDICT: verdict}[column] or "")

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:  # noqa: N802
        if orientation == Qt.Orientation.Horizontal and role in (
            _ItemRole.DisplayRole,
            _ItemRole.ToolTipRole,
        ):
            return COLUMNS[section][0 if role == _ItemRole.DisplayRole else 2]
        return None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        slide, column = self.rows[index.row()], index.column()
        if role == _ItemRole.DisplayRole:
            return self.text(slide, column)
        if role == _ItemRole.ToolTipRole:
            return plain_tooltip(f"{self.text(slide, column)} {self.remarks(slide)}")
        is_pictured = column == SLIDE and slide.rank and not _flags(slide.record)  # flags need room
        if role == _ItemRole.DecorationRole and is_pictured:
            return _icon(self.thumbnail_of(slide.record.name), slide.record.content_hash)
        if role == _ItemRole.BackgroundRole and self.remarks(slide):
            return QColor(230, 97, 0, 50 if slide.rank else 120)
        return None

    def _matches(self, slide: ReviewedSlide, terms: list[str]) -> bool:
        cells = [self.text(slide, column) for column in (SLIDE, CALL, STUDY, DOSE, VERDICT)]
        if not self.is_hidden(slide):
            cells += [slide.record.status, slide.note, *map(slide.record.cell, ("animal", "sex"))]
        text = comparable(" ".join(cells))
        return all(term in text for term in terms)


def _call(record: SlideRecord) -> str:
    if record.call == "not found":
        return f"not found\nin {examined_text(record.scored_share or 0)}"
    return call_label(record.lesion, record.call or "").replace(" ", "\n")


def _flags(record: SlideRecord) -> list[str]:
    flags = {
        "not refreshed": record.not_refreshed,
        "not counted": record.uncounted,
        "unfamiliar": record.is_unfamiliar,
        "partial": record.status == "partial",
    }
    return [flag for flag, holds in flags.items() if holds]


@lru_cache(maxsize=256)
def _icon(path: Path, version: str | None) -> QIcon:
    return tissue_icon(QPixmap(str(path)))


def _percent(share: float | None) -> str:
    return "" if share is None else "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def _natural(text: str) -> list[object]:
    return [
        int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", comparable(text)))
    ]
