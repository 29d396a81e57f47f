"""What the tabs of one viewer share."""

from pathlib import Path

from psygnal import Signal

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.explanation import DEFAULT_KIND, DEFAULT_THRESHOLD, Explanation
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.state.preferences import data_folder, remember, remembered
from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.review.blind import Reading
from napari_slide2pixel.runs.saved import SavedStudy

CELL_MAP = "cells"
"""The name of a cell model's own map, which holds logits where the others hold ranks."""


class Session:
    """The open slides and study, the slide in front, and the user's choices.

    Read the attributes freely, and change them through the methods, which send the signals.

    Attributes:
        current: The slide in front.
        lesion: The one of a model's lesions that every tab is about. At first it is empty, which
            stands for a model's first.
        threshold: The rank from which a map's pixels are outlined.
        top_count: How many of the highest tiles are listed and stepped through.
        colours_tiles: Whether a cell model's suspected tiles are coloured, beside its outlines.
        all_hot_spots: Whether hot spots are drawn on tiles that are not suspected too.
        hides_overlays: Whether all that is drawn on the slide is hidden.
        overlay_opacity: The share of their own opacity that the overlays show with.
        shows_overview: Whether the whole slide is shown in a corner of the canvas.
        reading: Who reads, and whether blind.
    """

    slides_changed = Signal()
    current_changed = Signal()
    study_changed = Signal()
    model_chosen = Signal()
    lesion_changed = Signal()
    kind_changed = Signal()
    threshold_changed = Signal()
    top_count_changed = Signal()
    colours_tiles_changed = Signal()
    all_hot_spots_changed = Signal()
    overlays_changed = Signal()

    # Those of every open slide, passed on, so that a tab connects only once.
    slide_replaced = Signal()
    cropping_changed = Signal(object)
    result_changed = Signal()
    explanations_changed = Signal()
    dismissals_changed = Signal()
    selection_changed = Signal()
    prediction_changed = Signal()

    def __init__(self) -> None:
        preferences = remembered()
        self.slides: tuple[SlideState, ...] = ()
        self.current: SlideState | None = None
        self.study: SavedStudy | None = None
        self.model_folder = preferences.model
        self.model_class: str | None = None
        self.lesion = ""
        self._chosen_map = CELL_MAP
        self.threshold, self.top_count = DEFAULT_THRESHOLD, 8
        self.colours_tiles = self.all_hot_spots = False
        self.hides_overlays = preferences.hides_overlays
        self.overlay_opacity = preferences.overlay_opacity
        self.shows_overview = preferences.shows_overview
        self.reading = Reading(data_folder(), preferences.reader, blind=preferences.blind)
        self.reading.changed.connect(self._remember_reading)

    @property
    def result(self) -> Result | None:
        """The result of the slide in front. There is none while it is being scored."""
        return self.current.result if self.current else None

    @property
    def kind(self) -> str:
        """The ranked map that is measured on the slide in front."""
        return self.kind_for(self.result)

    def map_for(self, result: Result | None) -> str:
        """Return the map to show of a result: the chosen one, if its model has that."""
        has_cells = bool(result and result.has_cells)
        return DEFAULT_KIND if self._chosen_map == CELL_MAP and not has_cells else self._chosen_map

    def kind_for(self, result: Result | None) -> str:
        """Return the ranks of the map that shows. The cell map's are the evidence map."""
        shown = self.map_for(result)
        return "evidence" if shown == CELL_MAP else shown

    def shows_hot_spots(self, result: Result, tile: Tile) -> bool:
        """Tell whether a tile's hot spots are drawn. Ranks mark some in healthy tissue too."""
        return self.all_hot_spots or result.suspects(tile)

    def masked(self, result: Result) -> list[Explanation]:
        """Return the explanations whose masks are drawn. The cell map has none."""
        if self.map_for(result) == CELL_MAP:
            return []
        explained = result.explained(self.kind_for(result))
        return [each for tile, each in explained.items() if self.shows_hot_spots(result, tile)]

    def open(self, slide: SlideState) -> None:
        """Add a slide, and bring it to the front."""
        slide.show_lesion(self.lesion)
        slide.slide_replaced.connect(self.slide_replaced)
        slide.cropping_changed.connect(self.cropping_changed)
        slide.result_changed.connect(self.result_changed)
        slide.explanations_changed.connect(self.explanations_changed)
        slide.dismissals_changed.connect(self.dismissals_changed)
        slide.selection_changed.connect(self.selection_changed)
        slide.prediction_changed.connect(self.prediction_changed)
        self._set_slides((*self.slides, slide), front=slide)

    def close(self, slide: SlideState) -> None:
        """Take a slide away. If it was in front, the one opened last takes its place."""
        slide.is_closed = True
        rest, front = tuple(each for each in self.slides if each is not slide), self.current
        if slide is front:
            front = rest[-1] if rest else None
        self._set_slides(rest, front)

    def bring_to_front(self, slide: SlideState | None) -> None:
        if slide is not self.current:
            self.current = slide
            for each in self.slides:
                each.in_front = each is slide
            self.current_changed.emit()

    def open_study(self, study: SavedStudy) -> None:
        """Make a study the open one. Those of its slides that are open already join it."""
        self.study = study
        for slide in self.slides:
            self.find_in_study(slide)
        self.study_changed.emit()

    def find_in_study(self, slide: SlideState) -> None:
        """Treat a slide that was opened by itself as the open study's, if it is one of them."""
        if slide.study or not (self.study and slide.content_hash):
            return
        for record in self.study.results.records.copy().values():
            if record.content_hash == slide.content_hash:
                slide.join_study(self.study, record.name)
                if record.cropped is not None:
                    slide.set_cropped(record.cropped)
                return

    def choose_model(self, folder: Path | None, class_name: str | None = None) -> None:
        """Choose the model to score with, and for a zoo model the class to look for."""
        if (folder, class_name) != (self.model_folder, self.model_class):
            self.model_folder, self.model_class = folder, class_name
            self.model_chosen.emit()

    def choose_lesion(self, lesion: str) -> None:
        if lesion != self.lesion:
            self.lesion = lesion
            for slide in self.slides:
                slide.show_lesion(lesion)
            self.lesion_changed.emit()

    def set_kind(self, kind: str) -> None:
        if kind != self._chosen_map:
            self._chosen_map = kind
            self.kind_changed.emit()

    def set_threshold(self, threshold: float) -> None:
        if threshold != self.threshold:
            self.threshold = threshold
            self.threshold_changed.emit()

    def set_top_count(self, count: int) -> None:
        if count != self.top_count:
            self.top_count = count
            self.top_count_changed.emit()

    def set_colours_tiles(self, wanted: bool) -> None:
        if wanted != self.colours_tiles:
            self.colours_tiles = wanted
            self.colours_tiles_changed.emit()

    def set_all_hot_spots(self, wanted: bool) -> None:
        if wanted != self.all_hot_spots:
            self.all_hot_spots = wanted
            self.all_hot_spots_changed.emit()

    def set_hides_overlays(self, hidden: bool) -> None:
        if hidden != self.hides_overlays:
            self.hides_overlays = hidden
            remember(hides_overlays=hidden)
            self.overlays_changed.emit()

    def set_overlay_opacity(self, opacity: float) -> None:
        if opacity != self.overlay_opacity:
            self.overlay_opacity = opacity
            remember(overlay_opacity=opacity)
            self.overlays_changed.emit()

    def set_shows_overview(self, wanted: bool) -> None:
        if wanted != self.shows_overview:
            self.shows_overview = wanted
            remember(shows_overview=wanted)
            self.overlays_changed.emit()

    def toggle_dismissal(self) -> None:
        """Dismiss the selected focus or tile, or restore it. A study has that on record first."""
        state, result = self.current, self.result
        if not (state and result and (named := state.dismissable)):
            return
        gone, reader = named not in result.dismissed, self.reading.reader
        if review := state.review:
            if not reader:
                raise Slide2PixelError("This goes on record. Type your name under Study first.")
            review.dismiss(state.name_in_study, named, reader, dismissed=gone)
        result.set_dismissed(named, gone)
        state.select(state.selected, state.focus)  # so that the next step goes on from here

    def _set_slides(self, slides: tuple[SlideState, ...], front: SlideState | None) -> None:
        self.slides = slides
        self.bring_to_front(front)
        self.slides_changed.emit()

    def _remember_reading(self) -> None:
        remember(reader=self.reading.reader, blind=self.reading.blind)
