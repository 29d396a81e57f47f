"""File > Open Sample."""

import pooch

from napari_slide2pixel.demo.study import SAMPLE, Demo, draw_slide
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import cache_folder
from napari_slide2pixel.plugin.canvas.layer_data import LayerData
from napari_slide2pixel.plugin.contributions.readers import read_annotation_file, read_slide

# OpenSlide's test data, CC0.
REAL_URL = "https://openslide.cs.cmu.edu/download/openslide-testdata/Aperio/CMU-1-Small-Region.svs"
REAL_SHA256 = "ed92d5a9f2e86df67640d6f92ce3e231419ce127131697fbbce42ad5e002c8a7"


def synthetic_liver() -> list[LayerData]:
    demo = Demo.at(None)
    draw_slide(demo, SAMPLE)
    return _once(str(demo.slide(SAMPLE))) + read_annotation_file(str(demo.annotations(SAMPLE)))


def real_skin() -> list[LayerData]:
    name = REAL_URL.rpartition("/")[2]
    try:
        path = pooch.retrieve(REAL_URL, REAL_SHA256, name, cache_folder() / "samples")
    except (OSError, ValueError) as error:
        raise Slide2PixelError(
            f"The sample slide could not be downloaded whole from {REAL_URL}. Check the network, "
            "or open the synthetic sample, which needs none."
        ) from error
    return _once(path)


def _once(path: str) -> list[LayerData]:
    if not (layers := read_slide(path)):  # napari takes a sample with no layer for a fault
        raise Slide2PixelError("This sample is open already, and is now in view.")
    return layers
