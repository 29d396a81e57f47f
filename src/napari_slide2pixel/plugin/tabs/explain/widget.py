"""Explain the selected tile, or the top tiles."""

from collections.abc import Sequence
from contextlib import suppress

from magicgui.widgets import ComboBox, FloatSlider
from napari import Viewer
from qtpy.QtWidgets import QCheckBox

from napari_slide2pixel.errors import RunError
from napari_slide2pixel.explaining.explanation import STEADY, Explanation
from napari_slide2pixel.explaining.store import save_explanation
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.canvas.overlays import CELL_COLOURS
from napari_slide2pixel.plugin.qt.controls import Text, button, form, offer
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.plugin.state.session import CELL_MAP
from napari_slide2pixel.plugin.tabs.shared.colour_ramp import ColourRamp
from napari_slide2pixel.plugin.tabs.shared.explanations import MAP_NAMES, explanations_of
from napari_slide2pixel.plugin.tabs.shared.lesion_box import LesionBox
from napari_slide2pixel.plugin.tabs.shared.tab import Tab
from napari_slide2pixel.progress import Progress


class ExplainWidget(Tab):
    """The Explain tab: it computes tiles' maps, and chooses which map shows."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.headline, self.hint, self.reading, self.caption = (
            Text(heading=True),
            Text(),
            Text(),
            Text(),
        )
        self.explain_button = button(
            "Explain selected tile", "Show the pixels behind its score.", self.explain_selected
        )
        self.explain_top_button = button(
            "Explain top tiles", "Explain the tiles listed under Score.", self.explain_top
        )
        self.job = JobBar()
        self.map_box = ComboBox(
            label="Map",
            tooltip="Contextual: what the model reacts to. Evidence: what speaks for the lesion.",
        )
        self.threshold_slider = FloatSlider(
            label="Threshold",
            min=0,
            max=0.99,
            step=0.01,
            tooltip="0.90 outlines the tenth of each tile that matters most.",
        )
        self.hot_spot_box = QCheckBox("Hot spots on tiles that are not suspected")
        self.hot_spot_box.setToolTip("Every tile has hot spots, however healthy it is.")
        self.legend = ColourRamp("Against", CELL_COLOURS, "For the lesion")
        self._form = form(self.map_box, self.threshold_slider)
        self.lesion_box = LesionBox(self, self.session)
        self.fill(
            self.lesion_box,
            self.headline,
            self.hint,
            (self.explain_button, self.explain_top_button),
            self.job,
            self._form.native,
            self.hot_spot_box,
            self.legend,
            self.reading,
            self.caption,
        )
        self._steady_waits = False
        self._refresh()
        self.map_box.changed.connect(self._change_map, max_args=0)
        self.threshold_slider.changed.connect(self._set_threshold)
        self.hot_spot_box.toggled.connect(self.session.set_all_hot_spots)
        self.job.busy_changed.connect(self._refresh)
        session = self.session
        listen(
            self._refresh,
            session.current_changed,
            session.result_changed,
            session.selection_changed,
            session.explanations_changed,
            session.kind_changed,
            session.threshold_changed,
            session.top_count_changed,
            session.dismissals_changed,
            session.all_hot_spots_changed,
        )
        listen(self.job.clear_message, session.current_changed)

    def explain_selected(self) -> None:
        state = self.session.current
        if state and state.result and (tile := state.selected):
            state.result.ask_about(tile)
            self.canvas.navigation.fly_to(tile)
            self._explain([tile])

    def explain_top(self) -> None:
        if result := self.session.result:
            self._explain(result.top(self.session.top_count))

    def _explain(self, tiles: Sequence[Tile]) -> None:
        session = self.session
        slide, result = session.current, session.result
        if not (slide and result):
            return
        kind, done = session.kind, result.explained(session.kind)
        wanted = [tile for tile in tiles if tile not in done]
        finished: dict[Tile, Explanation] = {}

        chosen = session.model_folder

        def work(progress: Progress) -> None:
            for explanation in explanations_of(result, wanted, kind, chosen, progress):
                finished[explanation.tile] = explanation
                if result.store:
                    with suppress(RunError):  # results that are read-only can still be explained
                        save_explanation(result.store, explanation)

        def show_finished() -> None:
            result.add_explanations(finished.copy().values())

        def go_on(_: None) -> None:
            show_finished()
            if self._steady_waits:
                self._add_steady_maps()

        self._steady_waits = False
        self.job.start(work, go_on, slide=slide, on_failure=show_finished)

    def _set_threshold(self, threshold: float) -> None:
        self.session.set_threshold(round(threshold, 2))

    def _change_map(self) -> None:
        self.session.set_kind(self.map_box.value)
        if self.job.is_busy:  # a new job would take its place, and its tiles would be lost
            self._steady_waits = True
        else:
            self._add_steady_maps()

    def _add_steady_maps(self) -> None:
        if (result := self.session.result) and self.session.kind == STEADY:
            self._explain(list(result.explanations))

    def _refresh(self) -> None:
        session = self.session
        result = session.result
        tile = session.current.selected if session.current and result else None
        has_model = result is not None and result.card.head != "controls"
        self.explain_button.setEnabled(has_model and tile is not None and not self.job.is_busy)
        self.explain_top_button.setEnabled(has_model and not self.job.is_busy)
        self.explain_top_button.setText(f"Explain top {session.top_count}")
        shown, has_cells = session.map_for(result), bool(result and result.has_cells)
        maps = [(name, kind) for kind, name in MAP_NAMES.items() if has_cells or kind != CELL_MAP]
        offer(self.map_box, maps, shown)
        with self.threshold_slider.changed.blocked():
            self.threshold_slider.value = session.threshold
        self.threshold_slider.visible = shown != CELL_MAP
        self.hot_spot_box.setVisible(shown != CELL_MAP)
        self.hot_spot_box.setChecked(session.all_hot_spots)
        self.legend.setVisible(shown == CELL_MAP)

        if result and tile:
            score = result.current_score(tile)
            self.headline.say(f"Tile score {score:.2f}: {result.card.call(score)}")
            self.hint.say(
                f"At x {tile.x}, y {tile.y}. Click another tile, or press N for the next."
                if has_model
                else "This slide was compared with its controls. There is no model to explain."
            )
        else:
            self.headline.say("")
            self.hint.say("Click a scored tile." if result else "Score a slide first, under Score.")
        self.reading.say(self._how_to_read(result) if result and result.explanations else "")
        self.caption.say(result.card.caption() if result else "")

    def _how_to_read(self, result: Result) -> str:
        if self.session.map_for(result) == CELL_MAP:
            return (
                f"Orange to yellow speaks for {result.card.lesion}, and blue against it. Where the "
                "model is undecided, and on glass and pen, there is no colour. The scale is the "
                "same on every tile."
            )
        meaning = (
            "where the evidence for the lesion lies"
            if self.session.kind in ("evidence", STEADY)
            else "what the model is sensitive to, often a lesion's border"
        )
        return (
            f"Green to yellow shows {meaning}. The yellow line encloses the top "
            f"{1 - self.session.threshold:.0%} of each suspected tile. Healthy tiles have hot "
            "spots too, so read each map with the score in its corner."
        )
