"""The study's foci as small pictures: the worst of each dose, beside typical control tissue."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from magicgui.widgets import ComboBox
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.plugin.qt.controls import (
    Text,
    button,
    form,
    offer,
    plain_tooltip,
    stack,
    tissue_icon,
)
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.slide_picture import image_of
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.amounts import area_text
from napari_slide2pixel.runs.fields import Field, typical_fields, worst_fields
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.statistics.controls import controls_of
from napari_slide2pixel.statistics.trend import Cohort, cohorts_of

_IN_A_ROW, _SIDE, _MICRONS = 3, 104, 250


@dataclass(frozen=True)
class _Picture:
    group: str
    field: Field
    pixels: Pixels | None
    is_typical: bool


class Gallery(QWidget):
    """A page has a row for each dose of one cohort. `chosen` is sent with the field to go to."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.cohort_box = ComboBox(tooltip="Sexes, organs and time points are kept apart.")
        self.back_button = button("Worse", "The page before.", lambda: self._turn(-1))
        self.next_button = button("More", "The next foci of each dose.", lambda: self._turn(1))
        self.list, self.job, self.hint = QListWidget(), JobBar(), Text()
        self.list.setViewMode(QListWidget.ViewMode.IconMode)
        self.list.setMovement(QListWidget.Movement.Static)
        self.list.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.list.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.list.setIconSize(QSize(_SIDE, _SIDE))
        self.list.setGridSize(QSize(_SIDE + 10, _SIDE + 40))
        self.list.setMinimumHeight(_SIDE + 48)
        self._form = form(self.cohort_box)
        paging = (self._form.native, self.back_button, self.next_button)
        stack(self, paging, self.hint, self.list, self.job)
        self._study: SavedStudy | None = None
        self._pictures: list[_Picture | None] = []
        self._page, self._shown = 0, object()
        self.cohort_box.changed.connect(self._start_over, max_args=0)
        self.list.itemClicked.connect(self._choose)
        self.list.itemActivated.connect(self._choose)

    def show_study(self, study: SavedStudy | None) -> None:
        """Show a study as it now is, or hide it from a blind reader with None."""
        if study is not self._study:
            self._study, self._page = study, 0
        self._load()

    def step(self) -> None:
        """Go to the next focus of the page, or turn the page after its last."""
        later = range(self.list.currentRow() + 1, len(self._pictures))
        row = next((n for n in later if (each := self._pictures[n]) and not each.is_typical), None)
        if row is not None:
            self.list.setCurrentRow(row)
            self._choose()
        elif self.next_button.isEnabled():
            self._turn(1)

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._load()

    def _turn(self, by: int) -> None:
        self._page += by
        self._load()

    def _start_over(self) -> None:
        self._turn(-self._page)

    def _choose(self) -> None:
        if picture := self._pictures[self.list.currentRow()]:
            self.chosen.emit(picture.field)

    def _load(self) -> None:
        study, page = self._study, self._page
        if not study:
            self.job.discard()
            self._shown = object()
            self._show([], has_more=False)
            self.hint.say("Hidden while you read blind.")
        if not (study and self.isVisible()):
            return
        cohorts = cohorts_of(study.results.records.copy().values())
        place = min(self.cohort_box.value or 0, max(len(cohorts) - 1, 0))
        offer(self.cohort_box, [(each.title, n) for n, each in enumerate(cohorts)], place)
        if cohorts and (wanted := (study, cohorts[place].records, page)) != self._shown:
            self._shown = wanted
            self.job.start(
                lambda progress: _page(study, cohorts[place], page, progress),
                lambda found: self._show(found[0], has_more=found[1]),
            )
        self._caption()

    def _show(self, pictures: list[_Picture | None], *, has_more: bool) -> None:
        self._pictures = pictures
        self.list.clear()
        for picture in pictures:
            self.list.addItem(item := QListWidgetItem())
            if not picture:
                item.setFlags(Qt.ItemFlag.NoItemFlags)
            elif picture.pixels is not None:
                item.setIcon(tissue_icon(QPixmap.fromImage(image_of(picture.pixels))))
        self.back_button.setEnabled(self._page > 0)
        self.next_button.setEnabled(has_more)
        has_foci = any(each and not each.is_typical for each in pictures)
        self.hint.say("" if has_foci else "Nothing is suspected in these slides.")
        self._caption()

    def _caption(self) -> None:
        for row, picture in enumerate(self._pictures):
            if not (picture and self._study and (item := self.list.item(row))):
                continue
            field = picture.field
            state = f"{area_text(field.focus.mm2)} mm²" if field.focus else "top tile"
            entry = self._study.review.judgements(field.record).get(field.place)
            if picture.is_typical:
                state = "typical"
            elif entry and (entry.dismissed or entry.confirmed):
                state = "dismissed" if entry.dismissed else "confirmed"
            item.setText(f"{picture.group[:8]} {field.record.name[-7:]}\n{state}".strip())
            reason = entry.note if entry else ""
            item.setToolTip(plain_tooltip(f"{field.record.name} {picture.group}: {state} {reason}"))


def _page(
    study: SavedStudy, cohort: Cohort, page: int, progress: Progress
) -> tuple[list[_Picture | None], bool]:
    """Return a page's pictures, with None where a row ends early, and whether more follow."""
    controls = list(islice(typical_fields(study, controls_of(cohort)), _IN_A_ROW))
    rows: list[tuple[str, Sequence[Field], bool]] = [(cohort.control or "", controls, True)]
    groups, has_more = list(cohort.groups.items())[::-1], False
    count = _IN_A_ROW * (1 if len(groups) > 1 else 4)
    for dose, units in groups:
        worst = worst_fields(study, [r for unit in units for r in unit], (page + 1) * count + 1)
        rows.append((dose, worst[page * count :][:count], False))
        has_more |= len(worst) > (page + 1) * count
    pictures: list[_Picture | None] = []
    for done, (dose, fields, is_typical) in enumerate(rows):
        progress("Reading the foci", done, len(rows))
        pictures += [_Picture(dose, each, _pixels(study, each), is_typical) for each in fields]
        pictures += [None] * (-len(fields) % _IN_A_ROW)
    return pictures, has_more


def _pixels(study: SavedStudy, field: Field) -> Pixels | None:
    """Return a field at the one magnification of all pictures, or None if its slide is away."""
    with suppress(Slide2PixelError, OSError):
        slide = study.places.open(field.record, for_preview=True)
        return slide.read_scaled(field.box_of(_MICRONS), 2 * _SIDE, 2 * _SIDE)
    return None
