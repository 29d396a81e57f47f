"""Compare the model's outlines and the explained tiles with annotations."""

from dataclasses import asdict
from pathlib import Path
from weakref import WeakKeyDictionary

import pandas as pd
from magicgui.widgets import CheckBox, ComboBox
from napari import Viewer
from napari.layers import Layer, Shapes
from qtpy.QtWidgets import QFileDialog
from superqt.utils import qdebounced

from napari_slide2pixel.annotations.read import ANNOTATION_SUFFIXES, MASK_SUFFIXES, other_slide_note
from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.annotations.truth import Truth, class_note
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.evaluating.agreement import METRICS, compare_with_annotations
from napari_slide2pixel.files.storage import write_table
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.canvas.layer_data import LayerData
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.shapes import (
    annotation_layer_data,
    draw_class,
    save_annotations,
)
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.canvas.truths import came_from_a_model, truth_layers, truth_of
from napari_slide2pixel.plugin.qt.controls import Plot, Table, Text, button, form, offer
from napari_slide2pixel.plugin.qt.dialogs import ask_for_file, ask_for_folder
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.tabs.metrics.figures import METRIC_HEADINGS, show_curves
from napari_slide2pixel.plugin.tabs.metrics.segmenting import Segmenting
from napari_slide2pixel.plugin.tabs.metrics.slide_comparison import SlideComparison
from napari_slide2pixel.plugin.tabs.metrics.tile_comparison import TileComparison
from napari_slide2pixel.plugin.tabs.shared.explanations import MAP_NAMES
from napari_slide2pixel.plugin.tabs.shared.lesion_box import LesionBox
from napari_slide2pixel.plugin.tabs.shared.tab import Tab
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.reports.page import figure_text

PLOTTED_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class MetricsWidget(Tab):
    """The Metrics tab: it opens or draws annotations, and measures the model against them."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.rows: pd.DataFrame | None = None
        """What is shown and exported: a row per explained tile, at the current threshold."""
        self.open_button = button("Open…", "Choose an annotation file.", self._ask_for_annotations)
        self.draw_button = button("Draw", "Outline the lesion by hand.", self.draw)
        self.segment_button = button(
            "Segment…", "Let a trained segmenter outline the lesion.", self._ask_for_segmenter
        )
        self.segmenting, self.tile = Segmenting(self.canvas, self), TileComparison(self.canvas)
        self.whole_slide = SlideComparison(self.session)
        self.save_button = button(
            "Save…", "Save the annotations for QuPath.", self._ask_where_to_save
        )
        self.cropped_box = CheckBox(
            text="QuPath cropped this slide",
            tooltip="It crops to the scanned part by default. Untick if the outlines are shifted.",
        )
        self.layer_box = ComboBox(
            label="Annotations", tooltip="Any Shapes or Labels layer of this slide."
        )
        self.class_box = ComboBox(label="Class", tooltip="The class that marks the lesion.")
        self.loading, self.job = JobBar(), JobBar()
        self.hint, self.headline, self.summary = Text(), Text(heading=True), Text()
        self.unsaved, self.class_note = Text(), Text()
        self.strays, self.all_heading = Text(), Text("Explained tiles", heading=True)
        self.table, self.plot = Table([("Score", "The tile's score."), *METRIC_HEADINGS]), Plot(220)
        self.export_button = button("Export CSV…", "Save the table.", self._ask_where_to_export)
        self._form = form(self.layer_box, self.class_box, self.cropped_box)
        self.lesion_box = LesionBox(self, self.session)
        self.fill(
            self.lesion_box,
            (self.open_button, self.draw_button, self.segment_button, self.save_button),
            self.unsaved,
            self.loading,
            self.segmenting.job,
            self._form.native,
            self.strays,
            self.class_note,
            self.whole_slide,
            self.hint,
            self.headline,
            self.summary,
            self.tile,
            self.all_heading,
            self.table,
            self.plot,
            self.export_button,
            self.job,
        )
        self._known_layers: list[Layer] = []
        self._picked = WeakKeyDictionary[Layer, tuple[str, str]]()
        """The lesion, and the class that the user chose for it in that layer."""
        self._compared: object = None
        self._compare_soon = qdebounced(self._compare, timeout=150, parent=self)

        self.layer_box.changed.connect(self._refresh, max_args=0)
        self.class_box.changed.connect(self._pick_class)
        self.cropped_box.changed.connect(self._set_cropped)
        self.whole_slide.measured.connect(self._offer_export)
        self.table.cellClicked.connect(self._fly_to_row)
        session = self.session
        listen(self._clear_texts, session.current_changed)
        listen(
            self._refresh,
            session.current_changed,
            session.cropping_changed,
            session.result_changed,
            session.explanations_changed,
            session.prediction_changed,
            session.kind_changed,
            session.threshold_changed,
            self.canvas.layers_changed,
        )
        listen(self.unsaved.warn, self.canvas.autosave.fault_changed)
        listen(self._invalidate, self.canvas.truth_edited, session.slide_replaced)
        self._refresh()

    def open(self, path: Path) -> None:
        if view := self.canvas.current:

            def add(layer_data: LayerData) -> None:
                self.canvas.views.add_shapes(Layer.create(*layer_data), view)
                self.loading.message.warn(other_slide_note(path, slide))

            slide = view.slide
            self.loading.start(
                lambda progress: annotation_layer_data(path, slide), add, slide=view.state
            )

    def draw(self) -> None:
        if view := self.canvas.current:
            # Among several lesions, an outline must say which it is of.
            lesion = self._one_of_several(view)
            name = f"{view.slide.name} {lesion or 'drawn'}"
            layer = self.canvas.start_drawing(view, name, Role.ANNOTATIONS)
            if lesion:
                draw_class(layer, lesion)

    def _one_of_several(self, view: SlideView) -> str:
        """Return the chosen lesion, if the slide's model or study has several."""
        result, study = view.state.result, view.state.study
        lesions = result.card.lesion_names if result else study.results.run.lesions if study else ()
        if not lesions[1:]:
            return ""
        return self.session.lesion if self.session.lesion in lesions else lesions[0]

    def export(self, path: Path) -> None:
        """Save the explained tiles' rows, each with the whole slide's figures, or those alone."""
        table, result = self.rows, self.session.result
        if result and (whole := self.whole_slide.agreement):
            if table is None:
                about = {"class": self.class_box.value, "model": result.card.caption()}
                about["class_note"] = self.class_note.text()
                table = pd.DataFrame([{"slide": result.slide.name, **about}])
            figures = {"dice": whole.dice, "found_share": whole.found_share, **asdict(whole)}
            table = table.assign(**{f"slide_{name}": value for name, value in figures.items()})
        if table is not None:
            try:
                write_table(path, table)
                self.job.message.say(f"Saved {path}")
            except Slide2PixelError as error:
                self.job.fail(error)

    def _ask_for_annotations(self) -> None:
        near = self.canvas.current.slide.path if self.canvas.current else None
        if path := ask_for_file(self, "annotations", (*ANNOTATION_SUFFIXES, *MASK_SUFFIXES), near):
            self.open(path)

    def _ask_for_segmenter(self) -> None:
        view = self.canvas.current
        if view and (folder := ask_for_folder(self, "Choose a segmenter's folder")):
            self.segmenting.segment(view, folder)

    def _ask_where_to_export(self) -> None:
        if view := self.canvas.current:
            start = str(view.slide.path.with_name(f"{view.slide.name}-metrics.csv"))
            chosen, _ = QFileDialog.getSaveFileName(self, "Export metrics", start, "CSV (*.csv)")
            if chosen:
                self.export(Path(chosen))

    def _ask_where_to_save(self) -> None:
        if (view := self.canvas.current) and (layer := self.layer_box.value) is not None:
            start = str(view.slide.path.with_name(f"{view.slide.name}.geojson"))
            kinds = "QuPath GeoJSON (*.geojson)"
            chosen, _ = QFileDialog.getSaveFileName(self, "Save annotations", start, kinds)
            if chosen:
                try:
                    save_annotations(Path(chosen), layer, view)
                    self.loading.message.say(f"Saved {chosen}")
                except Slide2PixelError as error:
                    self.loading.fail(error)

    def _set_cropped(self, cropped: bool) -> None:
        if state := self.session.current:
            state.set_cropped(cropped)
            if state.study and (record := state.study.results.records.get(state.name_in_study)):
                try:
                    state.study.results.set_cropped(record, cropped)
                except Slide2PixelError as error:
                    self.loading.fail(error)

    def _clear_texts(self) -> None:
        self.loading.clear_message()
        self.strays.say("")
        offer(self.class_box, [], None)
        self._invalidate()

    def _pick_class(self, name: str) -> None:
        if (layer := self.layer_box.value) is not None:
            result = self.session.result
            self._picked[layer] = (result.card.lesion if result else "", name)
        self._invalidate()

    def _fly_to_row(self, row: int) -> None:
        if self.rows is not None:
            self.canvas.navigation.fly_to(Tile(*self.rows[list(Tile._fields)].iloc[row].tolist()))

    def _refresh(self) -> None:
        session = self.session
        self.open_button.setEnabled(self.canvas.current is not None)
        self.draw_button.setEnabled(self.canvas.current is not None)
        self.segment_button.setEnabled(self.canvas.current is not None)
        self._offer_layers()
        result = session.result
        explained = len(result.explained(session.kind)) if result else 0
        shown_map = session.map_for(result)
        inputs = (result, explained, self.layer_box.value, shown_map, session.threshold)
        if inputs != self._compared:
            self._compared = inputs
            self._invalidate()

    def _offer_layers(self) -> None:
        """List the layers to compare with. The user's choice stays until a new layer comes."""
        layers = truth_layers(self.canvas.views)
        view, chosen = self.canvas.current, self.layer_box.value
        by_people = [layer for layer in layers if not came_from_a_model(layer)]
        new = [layer for layer in by_people if layer not in self._known_layers]
        if layers and (new or chosen not in layers):
            chosen = (new or by_people or layers)[-1]
        self._known_layers = layers
        offer(self.layer_box, [(layer.name, layer) for layer in layers], chosen)
        self.save_button.setEnabled(bool(view and layers and isinstance(chosen, Shapes)))
        self.cropped_box.visible = bool(view and any(view.slide.bounds[:2]))
        with self.cropped_box.changed.blocked():
            self.cropped_box.value = bool(view and view.slide.cropped)

    def _invalidate(self) -> None:
        """Take the old figures down at once, and compare when the edits pause."""
        self.job.discard()
        self.tile.compare_with(None)
        self.whole_slide.compare_with(None)
        self.class_note.say("")
        self._show_hint("Comparing…")
        self._compare_soon()

    def _compare(self) -> None:
        session = self.session
        self._offer_layers()
        view, result, layer = self.canvas.current, session.result, self.layer_box.value
        annotations = truth_of(layer, view) if view and layer else Annotations([])
        if view and isinstance(annotations, Annotations):
            notes = [annotations.stray_note(view.slide.bounds)]
            if came_from_a_model(layer):
                notes.append("A model drew these outlines. They are no check on a model.")
            self.strays.warn(" ".join(notes).strip())
        else:
            self.strays.say("")
        class_name = self._offer_classes(annotations, result.card.lesion if result else "")
        note = class_note(result.card.lesion, class_name) if result and class_name else ""
        self.class_note.warn(note)
        if class_name:
            self.whole_slide.compare_with((annotations, class_name))
        if not result:
            self._show_hint("Score a slide first, under Score.")
        elif not annotations.classes:
            self._show_hint("Open this slide's annotations, or draw around the lesion.")
        elif not class_name:
            self._show_hint(f"Choose the class that marks {result.card.lesion}.")
        elif not result.explained(session.kind):
            self._show_hint("Explain a tile, to see how its map agrees with the annotations.")
        else:
            self.tile.compare_with((annotations, class_name))
            explained = sorted(
                result.explained(session.kind).values(), key=lambda each: -each.score
            )
            kind, threshold = session.kind, session.threshold

            def work(progress: Progress) -> pd.DataFrame:
                rows = compare_with_annotations(
                    explained,
                    annotations,
                    classes=class_name,
                    kind=kind,
                    thresholds=sorted({threshold, *PLOTTED_THRESHOLDS}),
                    progress=progress,
                )
                rows.insert(0, "slide", result.slide.name)
                caption = result.card.caption()
                return rows.assign(**{"class": class_name, "model": caption, "class_note": note})

            self.job.start(work, self._show_figures, slide=session.current)

    def _offer_classes(self, annotations: Truth, lesion: str) -> str | None:
        layer = self.layer_box.value
        picked_for, picked = ("", "") if layer is None else self._picked.get(layer, ("", ""))
        fits = picked in annotations.classes and picked_for in (lesion, "")
        name = picked if fits else annotations.class_for(lesion)
        others = self.session.result.others if self.session.result else ()
        if not fits and any(comparable(name or "") == comparable(o.card.lesion) for o in others):
            name = None  # the slide's only class is another of the model's lesions
        choices = [(each, each) for each in annotations.classes]
        offer(self.class_box, choices if name else [("Choose…", ""), *choices], name or "")
        return name

    def _show_hint(self, hint: str) -> None:
        self.rows = None
        self.hint.say(hint)
        for part in (self.headline, self.summary, self.all_heading, self.table, self.plot):
            part.hide()
        self._offer_export()

    def _offer_export(self) -> None:
        self.export_button.setVisible(self.rows is not None or bool(self.whole_slide.agreement))

    def _show_figures(self, rows: pd.DataFrame) -> None:
        threshold = self.session.threshold
        self.rows = shown = rows[rows["threshold"] == threshold].reset_index(drop=True)
        map_name = MAP_NAMES[self.session.map_for(self.session.result)]
        counted = shown["precision"].count()
        touches, touches_chance, precision, chance = map(figure_text, shown[METRICS].mean())
        self.hint.say("" if counted else "No explained tile holds an annotation of this class.")
        self.headline.say(f"Precision {precision} (chance {chance})")
        self.summary.say(
            f"Intersection {touches} (chance {touches_chance}). Means over the {counted} of "
            f"{len(shown)} explained tiles that hold an annotation. "
            f"Map: {map_name}, threshold {threshold:.2f}."
        )
        self.table.show_rows(shown[["score", *METRICS]].map(figure_text).to_numpy().tolist())
        self.all_heading.show()
        self._offer_export()
        if counted:
            show_curves(self.plot, rows, threshold)
