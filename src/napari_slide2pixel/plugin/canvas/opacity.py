"""How strongly the overlays show: hidden by the reader, dimmed, or faded from close up."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari import Viewer
from napari.layers import Layer

from napari_slide2pixel.plugin.canvas.navigation import Navigation
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.canvas.views import SlideViews
from napari_slide2pixel.plugin.state.session import Session

_FADE = (10, 18)  # the magnifications between which fills fade away
_CLOSE_UP = 0.4  # the share of the canvas that a tile fills when its tissue is being read
_CLOSE_UP_STRENGTH = 0.16
_LEAST_CAPTIONED = 50  # a tile's side, in screen pixels


@dataclass
class _Dimmed:
    full: float
    """The layer's opacity at full strength."""
    strength: float = 1.0


class OverlayOpacity:
    """Sets the opacity of the layers on the slide in front.

    Hiding is an opacity of 0. `visible` is left to say which slide is in front, what a blind
    reader may see, and what the user has switched off, so that showing undoes none of those.
    """

    def __init__(
        self, viewer: Viewer, views: SlideViews, session: Session, navigation: Navigation
    ) -> None:
        self._viewer, self._views, self._session = viewer, views, session
        self._navigation = navigation
        self._dimmed = WeakKeyDictionary[Layer, _Dimmed]()
        self._is_controlled = False
        for signal in (
            navigation.moved,
            session.overlays_changed,
            session.result_changed,
            session.colours_tiles_changed,
        ):
            signal.connect(self.update)
        viewer.mouse_drag_callbacks.append(self._on_press)

    def set_controlled(self, is_controlled: bool) -> None:
        """Say whether the controls are on screen. Without them nothing is hidden or dimmed."""
        self._is_controlled = is_controlled
        self.update()

    def update(self) -> None:
        view = self._views.current
        for layer in self._views.layers:
            is_overlay = view and view.owns(layer) and layer is not view.layer
            self._dim(layer, self._strength(layer, view) if view and is_overlay else 1.0)

    def release(self, layer: Layer) -> None:
        """Give a layer that leaves the viewer its own opacity back."""
        self._dim(layer, 1.0)

    def _strength(self, layer: Layer, view: SlideView) -> float:
        session, role = self._session, self._views.registry.role_of(layer)
        if self._is_controlled and session.hides_overlays:
            return 0.0
        if role is None:  # the user's own, which we never style
            return 1.0
        return (session.overlay_opacity if self._is_controlled else 1.0) * self._fade(role, view)

    def _fade(self, role: Role, view: SlideView) -> float:
        """Return what is left of an overlay at this zoom, from 0 to 1."""
        result = view.state.result
        tile = result.tile_size * self._navigation.zoom if result else 0
        fill = round(float(np.interp(self._navigation.magnification or 0, _FADE, (1, 0))), 1)
        if role is Role.CAPTIONS:
            return float(tile > _LEAST_CAPTIONED)
        if role is Role.UNEXAMINED:
            return fill
        if role is Role.SCORES and not (result and result.has_cells):  # else they were asked for
            is_close = tile > _CLOSE_UP * min(self._viewer.canvas.size)
            return min(fill, _CLOSE_UP_STRENGTH) if is_close else fill
        return 1.0

    def _dim(self, layer: Layer, strength: float) -> None:
        dimmed = self._dimmed.setdefault(layer, _Dimmed(layer.opacity))
        if strength == dimmed.strength:
            return
        if layer.opacity != dimmed.full * dimmed.strength:  # set in napari's own controls
            dimmed.full = min(1.0, layer.opacity / (dimmed.strength or 1))
        dimmed.strength = strength
        layer.opacity = dimmed.full * strength

    def _on_press(self, viewer: Any, event: Any) -> None:
        """Show the overlays when the user starts to draw, so that nobody draws unseen."""
        active, view = viewer.layers.selection.active, self._views.current
        if view and active is not None and view.owns(active) and active.mode != "pan_zoom":
            self._session.set_hides_overlays(False)
