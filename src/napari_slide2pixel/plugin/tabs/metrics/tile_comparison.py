"""The selected tile: its mask against the annotation, its maps side by side, and its stability."""

from dataclasses import dataclass

import numpy as np
from qtpy.QtWidgets import QCheckBox, QLabel, QWidget

from napari_slide2pixel.annotations.truth import Truth
from napari_slide2pixel.evaluating.agreement import METRICS, agreement_row
from napari_slide2pixel.evaluating.overlap import iou_chance
from napari_slide2pixel.evaluating.stability import mask_shift, pair_figures, shifted
from napari_slide2pixel.explaining.explanation import Explanation
from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.plugin.canvas import overlays
from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.qt.controls import Table, Text, button, stack
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.session import CELL_MAP
from napari_slide2pixel.plugin.tabs.metrics.figures import METRIC_HEADINGS
from napari_slide2pixel.plugin.tabs.shared.explanations import explanations_of
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.reports.colours import OVERLAP_COLOURS
from napari_slide2pixel.reports.page import figure_text

_SHIFT_NAMES = ("right", "down", "both")
_PAIR_HEADINGS = [
    ("Shifted", "By a quarter of the tile. Click a row to see it."),
    ("Score", "The shifted tile's score."),
    ("IoU", "How well the two masks agree where the tiles overlap: 1 is fully."),
    ("chance", "The IoU of two random masks."),
]


@dataclass(frozen=True)
class _Subject:
    view: SlideView
    explanation: Explanation
    kind: str
    threshold: float
    is_coloured: bool
    """Whether its overlap is coloured before the user asks for that."""


class TileComparison(QWidget):
    """The figures of the selected tile, and the colours that show its overlap on the slide."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas, self._session = canvas, canvas.session
        self.heading, self.legend = Text(heading=True), QLabel()
        self.colour_box = QCheckBox("Colour the overlap")
        self.colour_box.setToolTip("Shows on the slide where the mask agrees, and where not.")
        self.maps = Table([("Map", "All at the same threshold."), *METRIC_HEADINGS], 150)
        self.stability_button = button(
            "Test stability", "Explain this tile again, shifted three ways.", self._test_stability
        )
        self.pairs, self.job, self._measuring = Table(_PAIR_HEADINGS, 104), JobBar(), JobBar()
        self.legend.setWordWrap(True)
        controls = (self.colour_box, self.stability_button)
        stack(
            self,
            self.heading,
            self.maps,
            self._measuring,
            controls,
            self.job,
            self.pairs,
            self.legend,
        )
        self._subject: _Subject | None = None
        self._truth: tuple[Truth, str] | None = None
        self._annotated: Mask | None = None
        self._shifted: list[Explanation] = []
        self._painted: SlideView | None = None
        self._allows_colour = True
        self.colour_box.clicked.connect(self._choose_colour)
        self.pairs.itemSelectionChanged.connect(self._paint)
        self.maps.cellClicked.connect(self.pairs.clearSelection)
        session = canvas.session
        listen(
            self._follow,
            session.current_changed,
            session.result_changed,
            session.selection_changed,
            session.explanations_changed,
            session.kind_changed,
            session.threshold_changed,
            session.dismissals_changed,
            session.all_hot_spots_changed,
        )
        listen(self.job.clear_message, session.current_changed)
        self.hide()

    def compare_with(self, truth: tuple[Truth, str] | None) -> None:
        """Take a truth and its class."""
        self._truth = truth
        self._measure()

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._paint()

    def hideEvent(self, event: object) -> None:  # noqa: N802
        """Take the colours off the slide: under the other tabs they would cover the map."""
        self._clear()

    def _follow(self) -> None:
        session, before = self._session, self._subject
        view, result = self._canvas.current, session.result
        explanation = (
            result.explained(session.kind).get(view.state.selected)
            if view and result and view.state.selected
            else None
        )
        self._subject = None
        if view and result and explanation:
            has_mask = session.map_for(result) != CELL_MAP
            is_coloured = has_mask and session.shows_hot_spots(result, explanation.tile)
            self._subject = _Subject(
                view, explanation, session.kind, session.threshold, is_coloured
            )
        if self._subject != before:
            is_coloured = bool(self._subject and self._subject.is_coloured)
            self.colour_box.setChecked(is_coloured and self._allows_colour)
            lacks_map = any(session.kind not in each.maps for each in self._shifted)
            if explanation is not (before and before.explanation) or lacks_map or self.job.is_busy:
                self._shifted = []
                self.job.discard()
            self._measure()

    def _choose_colour(self, wanted: bool) -> None:
        self._allows_colour = wanted
        self._paint()

    def _measure(self) -> None:
        self._measuring.discard()
        self._annotated, subject, compared = None, self._subject, self._truth
        self.setVisible(subject is not None)
        self.maps.hide()
        self._show_pairs()
        if not subject:
            return
        explanation = subject.explanation
        self.heading.say(f"Selected tile, score {explanation.score:.2f}")
        if not compared:
            return

        def work(progress: Progress) -> tuple[Mask, list[list[str]]]:
            side = len(explanation.ranks())
            annotated = compared[0].mask(
                *explanation.tile.box, classes=compared[1], shape=(side, side)
            )
            rows = {
                kind: agreement_row(explanation, annotated, kind, subject.threshold)
                for kind in explanation.maps
            }
            figures = {kind: map(float, row[-len(METRICS) :]) for kind, row in rows.items()}
            return annotated, [[kind, *map(figure_text, own)] for kind, own in figures.items()]

        def show(measured: tuple[Mask, list[list[str]]]) -> None:
            self._annotated = measured[0]
            self.maps.show_rows(measured[1])
            self._paint()

        self._measuring.start(work, show, slide=subject.view.state)

    def _test_stability(self) -> None:
        if (subject := self._subject) and (result := subject.view.state.result):
            tiles, chosen = shifted(subject.explanation.tile), self._session.model_folder

            def show(explanations: list[Explanation]) -> None:
                self._shifted = explanations
                self.colour_box.setChecked(self._allows_colour)
                self._show_pairs()
                self.pairs.selectRow(0)

            self.job.start(
                lambda progress: list(
                    explanations_of(result, tiles, subject.kind, chosen, progress)
                ),
                show,
                slide=subject.view.state,
            )

    def _show_pairs(self) -> None:
        rows = []
        if subject := self._subject:
            for name, other in zip(_SHIFT_NAMES, self._shifted, strict=False):
                own, theirs = (
                    each.mask(subject.threshold, subject.kind)
                    for each in (subject.explanation, other)
                )
                iou = pair_figures(subject.explanation.tile, other.tile, (own, theirs))["iou"]
                rows.append(
                    [name, *map(figure_text, (other.score, iou, iou_chance(subject.threshold)))]
                )
        self.pairs.show_rows(rows)
        self.pairs.setVisible(bool(rows))
        self._paint()

    def _paint(self) -> None:
        subject, picked = self._subject, self.pairs.selectedIndexes()
        other = self._shifted[picked[0].row()] if picked and self._shifted else None
        mask = other.mask(subject.threshold, subject.kind) if other and subject else self._annotated
        if not (subject and self.isVisible() and self.colour_box.isChecked()) or mask is None:
            self._clear()
            return
        if self._painted is not subject.view:
            self._clear()
        view, tile, side = subject.view, subject.explanation.tile, len(mask)
        x, y = mask_shift(tile, other.tile, side) if other else (0, 0)
        own = np.pad(subject.explanation.mask(subject.threshold, subject.kind), (0, side))
        placed = np.pad(mask, ((y, side - y), (x, side - x)))
        self._painted = view
        view.show(
            Role.OVERLAP,
            overlays.overlap_layer_data(view.slide, tile, own, placed),
            tile.size / side,
        )
        if other:
            view.show(Role.SHIFTED, overlays.frame_layer_data([other.tile]))
            self._canvas.navigation.suit_zoom()
        else:
            view.remove(Role.SHIFTED)
        names = (
            ("this tile only", "shifted tile only")
            if other
            else ("explanation only", "annotation only")
        )
        keys = zip(OVERLAP_COLOURS, (*names, "both"), strict=True)
        self.legend.setText(
            " &nbsp; ".join(f'<span style="color:{c}">■</span> {name}' for c, name in keys)
        )

    def _clear(self) -> None:
        view, self._painted = self._painted, None
        self.legend.clear()
        if view and not view.state.is_closed:
            view.remove(Role.OVERLAP, Role.SHIFTED)
