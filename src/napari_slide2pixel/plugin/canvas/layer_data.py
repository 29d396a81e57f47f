"""Layers as napari's readers and writers pass them, and a slide as one."""

from typing import Any, TypeVar

from napari.layers import Layer
from napari.utils import resize_dask_cache

from napari_slide2pixel.slides.slide import Slide

HAND_OVER_KEY = "slide2pixel"
"""Our one key in a layer's metadata, for what the layer was read from: a slide, or annotations.

A reader gives napari plain data and never meets the layer, and a writer may get a layer that is in
no viewer, so this has to travel with it. All else about a layer is in the `LayerRegistry`.
"""

Origin = TypeVar("Origin")
LayerData = tuple[Any, dict[str, Any], str]


def handed_over(layer: Layer, kind: type[Origin]) -> Origin | None:
    """Return what a layer was read from, if that is of this kind."""
    origin = layer.metadata.get(HAND_OVER_KEY)
    return origin if isinstance(origin, kind) else None


def slide_layer_data(slide: Slide) -> LayerData:
    """Return a slide as a multiscale Image layer."""
    levels = slide.display_pyramid
    options = {
        "name": slide.name,
        "rgb": True,
        "multiscale": len(levels) > 1,
        "contrast_limits": (0, 255),
        "metadata": {HAND_OVER_KEY: slide},
        "interpolation2d": "linear",
        **physical_size(slide),
    }
    return levels if len(levels) > 1 else levels[0], options, "image"


def physical_size(slide: Slide) -> dict[str, Any]:
    return {"scale": (slide.mpp or 1,) * 2, "units": ("um" if slide.mpp else "pixel",) * 2}


def forget_seen_pixels() -> None:
    """Empty napari's cache, where closed slides would come to fill a quarter of the memory."""
    shared = resize_dask_cache()
    # Not `clear`, which may never end while another thread adds to the cache.
    shared.cache = type(shared.cache)(shared.cache.available_bytes)
