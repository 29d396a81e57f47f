"""Find a slide's tissue, as a region: sinusoids, small lumens and pale necrosis lie inside it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box, Mask, Pixels, ceil_div
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.colours import Hint, Hints, colour_hints, is_dark_field
from napari_slide2pixel.tissue.glass import require_neutral_glass
from napari_slide2pixel.tissue.morphology import closed, connected_to, grown, opened, small_parts

RULE = "stain-region-1"
"""Names this way of finding tissue, in models and in cache keys."""

CELL_MICRONS = 8.0
_MOST_CELLS = 2**26
# All in microns. An area is given as the side of its square.
_WIDEST_GAP, _LARGEST_LUMEN, _THINNEST_TISSUE = 72, 200, 40
_THINNEST_STROKE, _SMALLEST_MARK, _WIDEST_STROKE = 24, 70, 1000


@dataclass(frozen=True, eq=False)
class TissueMask:
    """Where a slide has tissue and pen marks, on an overview of about 8 µm per pixel.

    Attributes:
        cells: Boolean (rows, columns): the tissue, with what lies under a pen stroke that crosses
            it.
        ink: Of the same shape: pen marks and black, on tissue or not.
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
    hints = colour_hints(overview)
    cells, ink = np.zeros((2, *hints.shape), bool)
    window = _around(hints, round(_WIDEST_STROKE / (step * mpp)))
    cells[window], ink[window] = _tissue_and_ink(hints[window], overview[window], step * mpp)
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


def _around(hints: Hints, margin: int) -> tuple[slice, slice]:
    """Return the part of the slide that is not bare glass. Most of a scan often is."""
    rows, columns = (
        slice(max(0, found[0] - margin), found[-1] + 1 + margin) if found.size else slice(1)
        for found in (np.flatnonzero(hints.any(axis=axis)) for axis in (1, 0))
    )
    return rows, columns


def _tissue_and_ink(hints: Hints, overview: Pixels, microns: float) -> tuple[Mask, Mask]:
    ink = _ink(hints, overview, microns)
    stained = _has(hints, Hint.STAIN)
    if ink.any():
        stained &= ~grown(ink, 3)  # a stroke's blurred rim can have the colour of stain
    region = closed(stained, _WIDEST_GAP / microns)
    holes = small_parts(~region, (_LARGEST_LUMEN / microns) ** 2, enclosed=True)
    region = opened(region | holes, _THINNEST_TISSUE / microns)  # a coverslip's edge is thinner
    if ink.any():
        region |= ink & closed(region, _WIDEST_STROKE / microns)
    return region, ink


def _ink(hints: Hints, overview: Pixels, microns: float) -> Mask:
    """Start from marks that can only be pen, and follow them a short way over tissue."""
    sure, faded = _has(hints, Hint.PEN), _has(hints, Hint.FADED_PEN)
    if faded.any():
        green = overview[..., 1]
        sure |= faded & (ndimage.maximum_filter(green, 3) - ndimage.minimum_filter(green, 3) <= 8)
    marks = opened(sure, _THINNEST_STROKE / microns)
    if not marks.any():
        return marks
    marks &= ~small_parts(marks, (_SMALLEST_MARK / microns) ** 2)
    likely = opened(sure | _has(hints, Hint.MAYBE_PEN), _THINNEST_STROKE / microns)
    return connected_to(marks, likely & grown(marks, _WIDEST_STROKE / microns))


def _has(hints: Hints, hint: Hint) -> Mask:
    return np.asarray(hints & np.uint8(hint), bool)
