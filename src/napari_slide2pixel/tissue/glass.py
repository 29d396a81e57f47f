"""Checking that a slide's glass is nearly grey. Where it is not, the tissue's colours are wrong."""

import numpy as np

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.colours import even_patches, is_glass, is_nearly_grey, sampled_cells

_MOST_GRAIN = 6  # the standard deviation of glass at full size, with a camera's noise
_LOOKS = 9


def require_neutral_glass(slide: Slide, overview: Pixels, step: int) -> None:
    """Refuse a slide whose brightest blank areas have a strong colour."""
    even, centres, sampled = even_patches(overview)
    cells = sampled_cells(overview)
    scanned = cells[(cells.max(axis=-1) > 10) & (cells.min(axis=-1) < 253)]
    if not scanned.size:
        return
    brightest = np.percentile(scanned.max(axis=-1), 95)
    is_tinted = ~is_nearly_grey(even) & (even.max(axis=-1) >= brightest - 10)
    enough = max(2, 0.02 * sampled * len(scanned) / len(cells))
    if is_tinted.sum() < enough or is_glass(even).sum() >= min(enough, is_tinted.sum()):
        return
    red, green, blue = np.median(even[is_tinted], axis=0).round().astype(int)
    has_white = (even.min(axis=-1) >= 253).sum() >= enough
    if has_white and green + 10 < blue < red:  # eosin, as in colloid, on glass that is pure white
        return
    places = centres[is_tinted][np.linspace(0, is_tinted.sum() - 1, _LOOKS).astype(int)] * step
    grain = [
        slide.read(x - step, y - step, 2 * step, 2 * step).std(axis=(0, 1)).max() for y, x in places
    ]
    if np.median(grain) <= _MOST_GRAIN:
        raise Slide2PixelError(
            f"{slide.path} cannot be scored: its glass has the colour ({red}, {green}, {blue}), "
            "far from white, so its colours are stored wrongly or it was scanned without white "
            "balance. Export or scan it again."
        )
