"""The views of all open slides, and which layers belong to the one in front."""

from collections.abc import Iterator
from pathlib import Path

from napari.components import LayerList
from napari.layers import Layer, Shapes

from napari_slide2pixel.plugin.canvas.registry import LayerRegistry, Role
from napari_slide2pixel.plugin.canvas.shapes import source_of
from napari_slide2pixel.plugin.canvas.slide_view import SlideView
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.plugin.state.slide import SlideState


class SlideViews:
    """A viewer's `SlideView` for each open slide, in the order in which they were opened."""

    def __init__(self, layers: LayerList, session: Session) -> None:
        self.layers, self.registry, self._session = layers, LayerRegistry(), session
        self._views: list[SlideView] = []

    def __iter__(self) -> Iterator[SlideView]:
        return iter(self._views.copy())

    def __len__(self) -> int:
        return len(self._views)

    @property
    def current(self) -> SlideView | None:
        """The view of the slide in front."""
        return next((view for view in self if view.state is self._session.current), None)

    def add(self, layer: Layer, state: SlideState) -> SlideView:
        self._views.append(
            view := SlideView(self.layers, self.registry, layer, state, self._session)
        )
        return view

    def remove(self, view: SlideView) -> None:
        self._views.remove(view)
        view.close()

    def at(self, path: Path) -> SlideView | None:
        """Return the view of the open slide that is this file."""
        return next((view for view in self if view.slide.path.resolve() == path.resolve()), None)

    def under(self, layer: Layer) -> SlideView | None:
        """Return the view of the open slide that a layer lies on."""
        if (path := self.registry.slide_of(layer)) is None:
            return None if source_of(layer) else self.current
        return next((view for view in self if view.slide.path == path), None)

    def layers_here(self) -> list[Layer]:
        """Return the layers, but for those that were loaded or drawn for another slide."""
        here = self._session.current.slide.path if self._session.current else None
        return [layer for layer in self.layers if self.registry.slide_of(layer) in (None, here)]

    def shapes_here(self) -> list[Shapes]:
        return [layer for layer in self.layers_here() if isinstance(layer, Shapes)]

    def loaded_shapes(self) -> list[Shapes]:
        """Return the Shapes layers here that came from a file."""
        return [layer for layer in self.shapes_here() if source_of(layer)]

    def add_shapes(self, layer: Shapes, view: SlideView, role: Role = Role.ANNOTATIONS) -> None:
        """Add a Shapes layer of ours to the viewer, on a slide."""
        self.registry.register(layer, view.slide.path, role)
        view.attach(layer)
        self.layers.append(layer)
