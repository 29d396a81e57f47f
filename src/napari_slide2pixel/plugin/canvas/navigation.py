"""The pointer and the camera."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from napari import Viewer
from napari.layers import Layer
from psygnal import Signal
from superqt.utils import qdebounced

from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.plugin.canvas.placement import slide_to_world, world_to_slide
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.canvas.views import SlideViews
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.results.foci import Focus
from napari_slide2pixel.tissue.coverage import Patch

Stop = TypeVar("Stop")
_CLICK_SLACK = 4  # screen pixels that the pointer may slip during a click
_LINE_WIDTH = 2.5  # screen pixels
_THINNER = 0.6
_LEAST_VIEW = 512  # level-0 pixels


class Navigation:
    """Selects the tile that is clicked, moves the camera, and suits the lines to the zoom."""

    hovered = Signal(object)
    """With the score under the pointer, or None."""
    moved = Signal()
    """The camera has moved, or the slide under it is another or has another pixel size."""

    def __init__(self, viewer: Viewer, views: SlideViews, session: Session) -> None:
        self._viewer, self._views, self._session = viewer, views, session
        self._applied: WeakKeyDictionary[Layer, float] = WeakKeyDictionary()
        self._suit_zoom_soon = qdebounced(self.suit_zoom, timeout=120)
        for signal in (
            session.result_changed,
            session.selection_changed,
            session.explanations_changed,
            session.dismissals_changed,
            session.kind_changed,
            session.all_hot_spots_changed,
        ):
            signal.connect(self.suit_zoom)
        session.current_changed.connect(self.moved)
        session.slide_replaced.connect(self.moved)
        # A layer's own callbacks would fire only while it is the active one.
        viewer.mouse_drag_callbacks.append(self._on_press)
        viewer.mouse_move_callbacks.append(self._on_move)
        viewer.scene.camera.events.zoom.connect(self._on_camera)
        viewer.scene.camera.events.center.connect(self._on_camera)

    @property
    def zoom(self) -> float:
        """Screen pixels to a level-0 pixel of the slide in front."""
        view = self._views.current
        return float(self._viewer.scene.camera.zoom * (view.layer.scale[-1] if view else 1))

    @property
    def centre(self) -> tuple[float, float]:
        """The point in the middle of the canvas, in level-0 pixels of the slide in front."""
        view = self._views.current
        x, y = world_to_slide(view.layer, self._viewer.scene.camera.center) if view else (0, 0)
        return float(x), float(y)

    @property
    def microns_per_screen_pixel(self) -> float | None:
        """None with no slide in front, or one whose pixel size is unknown."""
        state = self._session.current
        return state.slide.mpp / self.zoom if state and state.slide.mpp else None

    @property
    def magnification(self) -> float | None:
        """The objective that the view is like: 10x shows 1 µm on a screen pixel."""
        microns = self.microns_per_screen_pixel
        return 10 / microns if microns else None

    def magnify(self, magnification: float) -> None:
        """Change to an objective, and stay at the same place."""
        if present := self.magnification:
            self.zoom_by(magnification / present)

    def zoom_by(self, factor: float) -> None:
        self._viewer.scene.camera.zoom *= factor

    def centre_on(self, x: float, y: float) -> None:
        """Move to a point of the slide in front, at the same magnification."""
        if view := self._views.current:
            self._viewer.scene.camera.center = (0, *slide_to_world(view.layer, (x, y)))

    def fly_to(self, tile: Tile) -> None:
        """Select a tile of the current slide, and fill most of the canvas with it."""
        if view := self._views.current:
            self._look_at(view, tile.box)
            view.state.select(tile, view.state.focus if tile == view.state.selected else None)

    def fly_to_focus(self, focus: Focus) -> None:
        """Select a focus and the tile of its peak, and fill most of the canvas with both."""
        if view := self._views.current:
            tile, bounds = focus.peak_tile, np.array(focus.outline.bounds)
            near = np.minimum(bounds[:2], tile[:2])
            far = np.maximum(bounds[2:], np.add(tile[:2], tile.size))
            self._look_at(view, Box(*np.round([*near, *(far - near)]).astype(int).tolist()))
            view.state.select(tile, focus)

    def fly_to_patch(self, patch: Patch) -> None:
        """Select a patch that was not examined, and fill most of the canvas with it."""
        if view := self._views.current:
            left, top, right, bottom = map(round, patch.outline.bounds)
            side = max(right - left, bottom - top, _LEAST_VIEW)
            x, y = (left + right - side) // 2, (top + bottom - side) // 2
            self._look_at(view, Box(x, y, side, side))
            view.state.select_patch(patch)

    def step_patch(self, by: int) -> None:
        """Fly to the next or the previous patch that was not examined."""
        state, result = self._session.current, self._session.result
        if state and result and result.patches:
            self.fly_to_patch(_beside(result.patches, state.patch, by))

    def in_view(self, view: SlideView) -> Box:
        """Return the part of a slide that is on screen, in level-0 pixels."""
        viewer = self._viewer
        camera, reach = viewer.scene.camera, np.array(viewer.canvas.size) / 2
        near, far = (
            world_to_slide(view.layer, camera.center[-2:] + side * reach / camera.zoom)
            for side in (-1, 1)
        )
        return Box(*np.concatenate([near, far - near]).astype(int).tolist())

    def step(self, by: int) -> None:
        """Fly to the next or the previous focus; with none, to such a one of the top tiles."""
        state, result = self._session.current, self._session.result
        if not (state and result):
            return
        if not state.has_visited:
            by = 0  # or the first press would skip the highest
        if result.standing_foci:
            # A focus that has just been dismissed keeps its place, so that the step goes on.
            foci = [f for f in result.foci if f is state.focus or f.peak not in result.dismissed]
            self.fly_to_focus(_beside(foci, state.focus, by))
        else:
            self.fly_to(_beside(result.top(self._session.top_count), state.selected, by))

    def suit_zoom(self) -> None:
        """Keep lines visible from afar, and thin from close up."""
        if not (view := self._views.current):
            return
        width = 2.0 ** round(math.log2(_LINE_WIDTH / self.zoom))
        view.draw_maps(self.zoom)
        view.draw_foci(width, self.in_view(view))
        # An annotation lies on top of the model's outline, and must not hide it where they agree.
        thinner = _THINNER * width if Role.OUTLINES in view.overlays else width
        for layer in filter(view.owns, self._views.shapes_here()):
            is_ours = self._views.registry.role_of(layer) is not None
            if is_ours and self._is_new(layer, thinner):
                layer.edge_width = layer.current_edge_width = thinner
        for role, own in (
            (Role.OUTLINES, width),
            (Role.OTHER_LESIONS, width / 2),
            (Role.DISMISSED_FOCI, width),
            (Role.PATCHES, width),
            (Role.FRAME, thinner),
            (Role.DISMISSED, width),
            (Role.SHIFTED, width / 2),
            (Role.TILES, width / 2),
        ):
            if (frame := view.overlays.get(role)) is not None and self._is_new(frame, own):
                frame.edge_width = own

    def _look_at(self, view: SlideView, box: Box) -> None:
        camera, sides = self._viewer.scene.camera, np.array([box.width, box.height])
        camera.center = (0, *slide_to_world(view.layer, box[:2] + sides / 2))
        camera.zoom = 0.75 * min(self._viewer.canvas.size / (sides[::-1] * view.layer.scale[-1]))

    def _is_new(self, layer: Layer, value: float) -> bool:
        """Apply a value only when it changes, so that the user's own setting lasts until then."""
        before, self._applied[layer] = self._applied.get(layer), value
        return before != value

    def _on_camera(self) -> None:
        self._suit_zoom_soon()
        self.moved.emit()

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        active = viewer.layers.selection.active
        if event.button != 1 or (active is not None and active.mode != "pan_zoom"):
            return
        start, position = np.array(event.pos), event.position
        yield
        while event.type == "mouse_move":
            if np.abs(event.pos - start).max() > _CLICK_SLACK:
                return
            yield
        if (view := self._views.current) and (result := view.state.result):
            x, y = world_to_slide(view.layer, position)
            view.state.select(result.tile_at(x, y), result.focus_at(x, y))

    def _on_move(self, viewer: Any, event: Any) -> None:
        if result := self._session.result:
            tile = self._tile_at(event.position)
            self.hovered.emit(result.score_of[tile] if tile else None)

    def _tile_at(self, position: Any) -> Tile | None:
        view, result = self._views.current, self._session.result
        return result.tile_at(*world_to_slide(view.layer, position)) if view and result else None


def _beside(stops: Sequence[Stop], current: Stop | None, by: int) -> Stop:
    """Return the stop so many places on in a round; from outside the round, its first."""
    return stops[(stops.index(current) + by) % len(stops) if current in stops else 0]
