"""Reading a tissue tile for a model."""

import numpy as np
from PIL import Image

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Mask, Pixels, Tile
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.morphology import shrunk

_CELLS = 16


def require_whole(slide: Slide, tile: Tile, pixels: Pixels) -> Pixels:
    """Return a tile's pixels, unless some are blank where a coarser level shows tissue.

    Formats cannot tell a lost piece from one that was never scanned, and blank scores as healthy.
    """
    step = len(pixels) // _CELLS
    if not _are_blank(pixels[::step, ::step]).any():  # as on most tiles, and quick to tell
        return pixels
    cells = np.asarray(Image.fromarray(pixels).reduce(step))
    blank = shrunk(_are_blank(cells), 3)
    if blank.any():
        red, green, blue = slide.read_scaled(tile.box, *blank.shape)[blank].astype(int).T
        if np.median(np.maximum(red, blue) - green) > 8:
            raise Slide2PixelError(
                f"{slide.path} is damaged: its overview shows tissue at x={tile.x}, y={tile.y}, "
                "but the full-size pixels there are missing. Copy or scan the slide again."
            )
    return pixels


def _are_blank(pixels: Pixels) -> Mask:
    return np.asarray((pixels.min(axis=-1) == 255) | (pixels.max(axis=-1) == 0))
