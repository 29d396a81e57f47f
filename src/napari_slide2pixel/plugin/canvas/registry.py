"""Which slide each layer lies on, and what it is for."""

from enum import StrEnum
from pathlib import Path
from weakref import WeakKeyDictionary

from napari.layers import Layer


class Role(StrEnum):
    """What one of our layers shows. An overlay is named after this."""

    ANNOTATIONS = "annotations"
    REGION = "region"
    """Drawn to limit scoring, and so no annotation."""

    TISSUE = "tissue"
    TILES = "tiles to score"
    SCORES = "tile scores"
    UNEXAMINED = "not examined"
    PATCHES = "to check by eye"
    OUTLINES = "model's outlines"
    OTHER_LESIONS = "other lesions"
    DISMISSED_FOCI = "dismissed foci"
    FRAME = "selected tile"
    DISMISSED = "dismissed tiles"
    ATTRIBUTION = "attribution"
    CELLS = "cell map"
    MASK = "mask"
    CAPTIONS = "explained scores"
    OVERLAP = "overlap"
    SHIFTED = "shifted tile"
    PREDICTION = "predicted"


class LayerRegistry:
    """The slide and the role of each layer.

    A slide is known by its path, so that a layer finds it again after it was closed and opened.
    A layer of the user's own, or of another plugin, has no role, and we never style it.
    """

    def __init__(self) -> None:
        self._slides = WeakKeyDictionary[Layer, Path]()
        self._roles = WeakKeyDictionary[Layer, Role]()

    def register(self, layer: Layer, slide: Path, role: Role | None = None) -> None:
        """Note a layer's slide. With no role given, it keeps any that it has."""
        self._slides[layer] = slide
        if role:
            self._roles[layer] = role

    def slide_of(self, layer: Layer) -> Path | None:
        return self._slides.get(layer)

    def role_of(self, layer: Layer) -> Role | None:
        return self._roles.get(layer)
