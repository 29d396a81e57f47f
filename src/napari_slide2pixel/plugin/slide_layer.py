"""A slide as a multiscale Image layer."""

from typing import Any

from napari_slide2pixel.slides.slide import Slide

SLIDE_KEY = "slide2pixel.slide"

LayerData = tuple[Any, dict[str, Any], str]


def slide_layer_data(slide: Slide) -> LayerData:
    levels = slide.display_pyramid
    options = {
        "name": slide.name,
        "rgb": True,
        "multiscale": len(levels) > 1,
        "contrast_limits": (0, 255),
        "metadata": {SLIDE_KEY: slide},
        "interpolation2d": "linear",
        **physical_size(slide),
    }
    return levels if len(levels) > 1 else levels[0], options, "image"


def physical_size(slide: Slide) -> dict[str, Any]:
    return {"scale": (slide.mpp or 1,) * 2, "units": ("um" if slide.mpp else "pixel",) * 2}
