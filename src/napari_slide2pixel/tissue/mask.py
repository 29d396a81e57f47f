"""Find a slide's tissue, as a region: sinusoids, small lumens and pale necrosis lie inside it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box, Mask, Pixels, ceil_div
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.colours import glass_colour, is_dark_field, stained_cells
from napari_slide2pixel.tissue.glass import require_neutral_glass
from napari_slide2pixel.tissue.morphology import closed, grown, opened, small_parts
from napari_slide2pixel.tissue.pen import find_pen

RULE = "stain-region-2"
"""Names this way of finding tissue, in models and in cache keys."""

CELL_MICRONS = 8.0
_MOST_CELLS = 2**26
# All in microns. An area is given as the side of its square.
_WIDEST_GAP, _LARGEST_LUMEN, _THINNEST_TISSUE = 72, 200, 40
_WIDEST_STROKE = 1000


@dataclass(frozen=True, eq=False)
class TissueMask:
    """Where a slide has tissue and pen marks, on an overview of about 8 µm per pixel.

    Attributes:
        cells: Boolean (rows, columns): the tissue, with what lies under pen.
        ink: Of the same shape: pen marks with their rims, and black, on tissue or not.
        step: Level-0 pixels along the side of one overview pixel. These start at the slide's
            origin.
        trimmed: Whether the user took away tissue that was found.
    """

    cells: Mask
    ink: Mask
    step: int
    trimmed: bool = False

    def corrected(self, cells: Mask, ink: Mask) -> "TissueMask":
        """Return the mask as the user painted it, noting whether tissue was taken away.

        Args:
            cells: The new tissue, of the same shape as the old.
            ink: The new pen marks, of that shape too.
        """
        lost = self.cells & ~self.ink & ~(cells & ~ink)
        return replace(self, cells=cells, ink=ink, trimmed=self.trimmed or bool(lost.any()))


def find_tissue(slide: Slide, *, progress: Progress = no_progress) -> TissueMask:
    """Find a slide's tissue and pen marks, on an overview of it."""
    mpp = slide.require_mpp()
    step = max(
        round(CELL_MICRONS / mpp), math.ceil(math.sqrt(slide.width * slide.height / _MOST_CELLS))
    )
    slide.require_fully_copied()
    overview = _read_overview(slide, step, progress)
    if is_dark_field(overview):
        raise Slide2PixelError(
            f"{slide.path} cannot be scored: it is dark all over, like a fluorescence image. "
            "Scoring needs a brightfield H&E scan."
        )
    require_neutral_glass(slide, overview, step)
    glass = glass_colour(overview)
    ink, seen_through = find_pen(slide, overview, step, glass)
    cells = stained_cells(overview, glass)
    del overview
    window = _around(cells | ink, round(_WIDEST_STROKE / (step * mpp)))
    cells[window] = _region(cells[window], ink[window], seen_through[window], step * mpp)
    return TissueMask(cells, ink, step)


def _read_overview(slide: Slide, step: int, progress: Progress) -> Pixels:
    shape = ceil_div(slide.height, step), ceil_div(slide.width, step)
    overview = np.full((*shape, 3), 255, np.uint8)
    x, y, width, height = slide.bounds
    side = 256
    tops = range(max(0, y // step), min(shape[0], ceil_div(y + height, step)), side)
    for done, top in enumerate(tops):
        progress("Finding tissue", done, len(tops))
        for left in range(max(0, x // step), min(shape[1], ceil_div(x + width, step)), side):
            part = overview[top : top + side, left : left + side]
            rows, columns = part.shape[:2]
            box = Box(left * step, top * step, columns * step, rows * step)
            part[...] = slide.read_scaled(box, columns, rows)
    return overview


def _around(marked: Mask, margin: int) -> tuple[slice, slice]:
    """Return the part of the slide that is not bare glass. Most of a scan often is."""
    rows, columns = (
        slice(max(0, found[0] - margin), found[-1] + 1 + margin) if found.size else slice(1)
        for found in (np.flatnonzero(marked.any(axis=axis)) for axis in (1, 0))
    )
    return rows, columns


def _region(stained: Mask, ink: Mask, seen_through: Mask, microns: float) -> Mask:
    """Join stained pixels into a region, and add the tissue that pen hides."""
    near_ink = grown(ink, 3) if ink.any() else ink  # the faintest rim can have a stain's colour
    region = closed(stained & ~near_ink | seen_through, _WIDEST_GAP / microns)
    holes = small_parts(~region, (_LARGEST_LUMEN / microns) ** 2, enclosed=True)
    region = opened(region | holes, _THINNEST_TISSUE / microns)  # a coverslip's edge is thinner
    if ink.any():
        crossed = closed(region, _WIDEST_STROKE / microns)
        region |= near_ink & (crossed | small_parts(~region, math.inf, enclosed=True))
        region |= near_ink & stained & grown(region, 3)
    return region
