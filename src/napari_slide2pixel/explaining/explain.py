"""Explaining one tile of a slide."""

from weakref import WeakKeyDictionary

from scipy.special import expit

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.attribution import Attributor
from napari_slide2pixel.explaining.explanation import Explanation, percentile_ranks
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.networks.model import Model
from napari_slide2pixel.slides.slide import Slide

_attributors: WeakKeyDictionary[Model, Attributor] = WeakKeyDictionary()


def explain_tile(slide: Slide, model: Model, x: int, y: int) -> Explanation:
    """Return all maps of the tile whose top-left corner is at (x, y), in slide pixels."""
    if not (0 <= x < slide.width and 0 <= y < slide.height):
        raise Slide2PixelError(
            f"x={x}, y={y} lies outside {slide.path}, which is {slide.width} x {slide.height} px."
        )
    tile = Tile(int(x), int(y), model.card.tile_size_on(slide))
    if model not in _attributors:
        _attributors[model] = Attributor(model.encoder, model.head)
    logit, maps = _attributors[model].attribute(slide.read_tile(tile, model.card.tile_size))
    ranks = {kind: percentile_ranks(values) for kind, values in maps.items()}
    return Explanation(tile, float(expit(logit)), ranks)
