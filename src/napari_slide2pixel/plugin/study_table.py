"""The ranked slides, as a table that sorts and filters."""

import re
import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QHeaderView, QStyledItemDelegate, QTableView

from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.plugin.controls import plain_tooltip, tissue_icon
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.review.verdicts import ReviewedSlide
from napari_slide2pixel.statistics.doses import dose_levels

RANK, SLIDE, SCORE, SHARE, STUDY, DOSE, VERDICT = range(7)
_COLUMNS = [
    ("#", 26, "The rank by score."),
    ("Slide", 100, "Click a slide to open it. Page Down and Page Up step through them."),
    ("Score", 44, "Of the highest tile. In brackets: the model's own, before dismissals."),
    (">0.5", 48, "The share of the slide's tiles that score above 0.5."),
    ("Study", 44, "From the manifest."),
    ("Dose", 54, "From the manifest."),
    ("Verdict", 62, "The last verdict on the slide."),
]
_THUMBNAIL, _MOST_SPANS = 34, 200
_ROOT = QModelIndex()
Role = Qt.ItemDataRole


class Slides(QAbstractTableModel):
    """Slides that were not scored stay at the top, however the rest is sorted."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[ReviewedSlide] = []
        self.all: list[ReviewedSlide] = []
        self.blind, self.wanted, self.order = False, "", (RANK, False)
        self.thumbnail_of: Callable[[str], Path] = Path
        self.is_hidden: Callable[[ReviewedSlide], bool] = lambda slide: False

    def arrange(self) -> None:
        terms, (column, descending) = comparable(self.wanted).split(), self.order
        rows = [slide for slide in self.all if not terms or self._matches(slide, terms)]
        levels = dose_levels({slide.record.cell("dose") for slide in rows} - {""}) or {}

        def key(slide: ReviewedSlide) -> Any:
            record = slide.record
            numbers = {RANK: slide.rank, SCORE: record.logit, SHARE: record.share_above_half}
            if levels and column == DOSE:
                return levels.get(record.cell("dose"), -1)
            return numbers[column] or 0 if column in numbers else _natural(self.text(slide, column))

        scored = [slide for slide in rows if slide.rank]
        if self.blind:  # animals are numbered by dose, so even the order of names would tell
            scored.sort(key=lambda slide: zlib.crc32(slide.record.name.encode()))
        else:
            scored.sort(key=key, reverse=descending)
        self.beginResetModel()
        self.rows = [slide for slide in rows if not slide.rank] + scored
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
            return f"{record.score:.2f}{own}"
        verdict = slide.verdict_text.replace(", ", "\n")
        if column == SHARE:
            return _percent(record.share_above_half)
        return str({RANK: slide.rank, DOSE: record.cell("dose"), VERDICT: verdict}[column] or "")

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:  # noqa: N802
        if orientation == Qt.Orientation.Horizontal and role in (
            Role.DisplayRole,
            Role.ToolTipRole,
        ):
            return _COLUMNS[section][0 if role == Role.DisplayRole else 2]
        return None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        slide, column = self.rows[index.row()], index.column()
        if role == Role.DisplayRole:
            return self.text(slide, column)
        if role == Role.ToolTipRole:
            return plain_tooltip(f"{self.text(slide, column)} {slide.record.remarks}")
        is_pictured = column == SLIDE and slide.rank and not _flags(slide.record)  # flags need room
        if role == Role.DecorationRole and is_pictured:
            return _icon(self.thumbnail_of(slide.record.name), slide.record.content_hash)
        if role == Role.BackgroundRole and slide.record.remarks:
            return QColor(230, 97, 0, 50 if slide.rank else 120)
        return None

    def _matches(self, slide: ReviewedSlide, terms: list[str]) -> bool:
        cells = [self.text(slide, column) for column in (SLIDE, STUDY, DOSE, VERDICT)]
        if not self.is_hidden(slide):
            cells += [slide.record.status, slide.note, *map(slide.record.cell, ("animal", "sex"))]
        text = comparable(" ".join(cells))
        return all(term in text for term in terms)


class _Names(QStyledItemDelegate):
    def initStyleOption(self, option: Any, index: Any) -> None:  # noqa: N802
        super().initStyleOption(option, index)
        option.textElideMode = Qt.TextElideMode.ElideMiddle  # names differ at their ends


class StudyTable(QTableView):
    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.slides = Slides()
        self.name: str | None = None
        """The chosen slide, even while the filter hides it."""
        self._is_arranging = False
        self._neighbours: dict[int, str | None] = {}
        self.setModel(self.slides)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setIconSize(QSize(_THUMBNAIL, _THUMBNAIL))
        self.setMinimumHeight(230)
        self.setWordWrap(False)
        self.setItemDelegateForColumn(SLIDE, _Names(self))
        self.setTabKeyNavigation(False)
        header, numbers = self.horizontalHeader(), self.verticalHeader()
        assert header is not None
        assert numbers is not None
        numbers.hide()
        numbers.setDefaultSectionSize(_THUMBNAIL + 4)
        header.setMinimumSectionSize(20)
        header.setSectionResizeMode(SLIDE, QHeaderView.ResizeMode.Stretch)
        header.setSectionsClickable(True)
        header.sectionClicked.connect(self._sort)
        for column, (_, width, _) in enumerate(_COLUMNS):
            self.setColumnWidth(column, width)
        self.clicked.connect(self._choose)

    @property
    def slide(self) -> ReviewedSlide | None:
        return next((each for each in self.slides.all if each.record.name == self.name), None)

    def arrange(self) -> None:
        self._is_arranging = True
        bar = self.verticalScrollBar()
        scrolled = bar.value() if bar else 0
        self.clearSpans()
        self.slides.arrange()
        self.setColumnHidden(
            STUDY, len({each.record.cell("study") for each in self.slides.all}) < 2
        )
        for row, slide in enumerate(self.slides.rows[:_MOST_SPANS]):
            if not slide.rank:
                self.setSpan(row, SCORE, 1, VERDICT - SCORE)
        if (current := self._row()) is not None:
            self.selectRow(current)
        if bar:
            bar.setValue(scrolled)
        self._is_arranging = False

    def step(self, by: int) -> None:
        names = [slide.record.name for slide in self.slides.rows]
        wanted = self._neighbours.get(by) or self._neighbour(by)
        if wanted in names:
            self.selectRow(names.index(wanted))

    def hold_place(self) -> None:
        """The chosen slide is about to fall in rank. The next step must not skip those between."""
        self._neighbours = self._neighbours or {by: self._neighbour(by) for by in (1, -1)}

    def _neighbour(self, by: int) -> str | None:
        row = self._row()
        beside = 0 if row is None else row + by
        return self.slides.rows[beside].record.name if 0 <= beside < len(self.slides.rows) else None

    def selectionChanged(self, selected: Any, deselected: Any) -> None:  # noqa: N802
        super().selectionChanged(selected, deselected)
        if selected.indexes() and not self._is_arranging:
            self._choose(selected.indexes()[0])

    def keyboardSearch(self, search: str | None) -> None:  # noqa: N802
        """A stray letter must not open another slide."""

    def _row(self) -> int | None:
        names = [slide.record.name for slide in self.slides.rows]
        return names.index(self.name) if self.name in names else None

    def _choose(self, index: QModelIndex) -> None:
        self.name, self._neighbours = self.slides.rows[index.row()].record.name, {}
        self.chosen.emit(self.name)

    def _sort(self, column: int) -> None:
        before, descending = self.slides.order
        self.slides.order = (
            column,
            not descending if column == before else column in (SCORE, SHARE),
        )
        self.arrange()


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
