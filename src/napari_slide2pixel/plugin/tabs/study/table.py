"""The ranked slides, as a table that sorts and filters."""

from typing import Any

from qtpy.QtCore import QModelIndex, QSize, Qt, Signal
from qtpy.QtWidgets import QHeaderView, QStyledItemDelegate, QTableView

from napari_slide2pixel.plugin.tabs.study.rows import (
    AREA,
    COLUMNS,
    DOSE,
    FOCI,
    RANK,
    SCORE,
    SHARE,
    SLIDE,
    STUDY,
    VERDICT,
    SlideRows,
)
from napari_slide2pixel.review.verdicts import ReviewedSlide

_THUMBNAIL, _MOST_SPANS, _SCROLL_BAR = 34, 200, 20
_FIRST_TO_GO = (FOCI, RANK, STUDY, SHARE, AREA)


class _Names(QStyledItemDelegate):
    def initStyleOption(self, option: Any, index: Any) -> None:  # noqa: N802
        super().initStyleOption(option, index)
        option.textElideMode = Qt.TextElideMode.ElideMiddle  # names differ at their ends


class StudyTable(QTableView):
    """The table of a study's slides. `chosen` is sent with the name of the one to open."""

    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.slides = SlideRows()
        self.name: str | None = None
        """The chosen slide, even while the filter hides it."""
        self._is_arranging, self._empty = False, set[int]()
        self._neighbours: dict[int, str | None] = {}
        self.setModel(self.slides)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setIconSize(QSize(_THUMBNAIL, _THUMBNAIL))
        self.setMinimumHeight(150)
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
        for column, (_, width, _) in enumerate(COLUMNS):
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
        records = [each.record for each in self.slides.all]
        has_areas = any(each.foci is not None for each in records)
        is_empty = {
            STUDY: len({each.cell("study") for each in records}) < 2,
            DOSE: not any(each.cell("dose") for each in records),
            SHARE: has_areas,
            AREA: not has_areas,
            FOCI: not has_areas,
        }
        self._empty = {column for column, holds in is_empty.items() if holds}
        self._fit_columns()
        unscored = [row for row, slide in enumerate(self.slides.rows) if not slide.rank]
        for row in unscored[:_MOST_SPANS]:
            self.setSpan(row, SCORE, 1, VERDICT - SCORE)
        if (current := self._row()) is not None:
            self.selectRow(current)
        if bar:
            bar.setValue(scrolled)
        self._is_arranging = False

    def resizeEvent(self, event: Any) -> None:  # noqa: N802
        super().resizeEvent(event)
        self._fit_columns()

    def _fit_columns(self) -> None:
        """In a narrow dock, give up the lesser columns before the slides' names."""
        shown = [column for column in range(len(COLUMNS)) if column not in self._empty]
        for spare in _FIRST_TO_GO:
            if sum(COLUMNS[column][1] for column in shown) > self.width() - _SCROLL_BAR:
                shown = [column for column in shown if column != spare]
        for column in range(len(COLUMNS)):
            self.setColumnHidden(column, column not in shown)

    def step(self, by: int) -> None:
        if wanted := self._neighbours.get(by) or self._neighbour(by):
            self.go_to(wanted)

    def go_to(self, name: str) -> None:
        """Choose a slide by its name, if the table lists it."""
        names = [slide.record.name for slide in self.slides.rows]
        if name in names:
            self.selectRow(names.index(name))

    def hold_place(self) -> None:
        """Keep the chosen slide's neighbours as it falls in rank, so that a step skips none."""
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
        """Ignore typing: a stray letter must not open another slide."""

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
            not descending if column == before else column in (SCORE, SHARE, AREA, FOCI),
        )
        self.arrange()
