"""From the coordinates of an annotation file to a slide's pixels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box
from napari_slide2pixel.slides.slide import Slide


@dataclass(frozen=True)
class MaskFrame:
    """The size of a mask image, from which its scale on the slide is worked out."""

    width: int
    height: int


Frame = Literal["scan", "qupath", "stage"] | MaskFrame
"""Pixels from the scan's corner or its scanned bounds, nanometres on the glass, or a mask's."""


@dataclass(frozen=True)
class Placement:
    """Maps a file's coordinates to a slide's: times the scale, plus the offset, as (x, y)."""

    scale: tuple[float, float] = (1, 1)
    offset: tuple[float, float] = (0, 0)

    def points(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        return points * self.scale + self.offset

    def region(self, region: Region) -> Region:
        if self == Placement():
            return region
        return region.transformed(self.points)

    def after_undoing(self, earlier: "Placement") -> "Placement":
        scale = np.divide(self.scale, earlier.scale)
        offset = self.offset - scale * earlier.offset
        return Placement(tuple(scale.tolist()), tuple(offset.tolist()))


def placement_on(slide: Slide, frame: Frame, *, cropped: bool | None = None) -> Placement:
    """Return where a file's coordinates lie on a slide. `cropped` overrides the slide's own."""
    cropped = slide.cropped if cropped is None else cropped
    if isinstance(frame, MaskFrame):
        return _mask_placement(slide, frame, cropped)
    if frame != "stage":
        return Placement(offset=slide.bounds[:2] if frame == "qupath" and cropped else (0, 0))
    if slide.stage is None:
        raise Slide2PixelError(
            f"NDPA annotations need the NDPI slide that they were drawn on. {slide.path.name} "
            "does not say where on the glass it was scanned."
        )
    scale = 1 / np.array(slide.stage.pixel_nanometres)
    offset = np.array([slide.width, slide.height]) / 2 - scale * slide.stage.centre_nanometres
    return Placement(tuple(scale.tolist()), tuple(offset.tolist()))


def _mask_placement(slide: Slide, mask: MaskFrame, cropped: bool) -> Placement:
    whole = Box(0, 0, slide.width, slide.height)
    for box in (whole, slide.bounds) if cropped else (whole,):
        if downsample := _downsample(box, mask):
            return Placement((downsample, downsample), box[:2])
    raise Slide2PixelError(
        f"A mask of {mask.width} x {mask.height} px is no whole downsample of {slide.path.name}, "
        f"which has {slide.width} x {slide.height} px, so its place is unknown. Export the mask "
        "of the whole slide at a downsample such as 4, 16 or 32."
    )


def _downsample(box: Box, mask: MaskFrame) -> int | None:
    """Return the whole number that shrinks a box to a mask's size, rounding up or down.

    Several may fit a small mask. Then a power of two is likeliest, and next the closest.
    """
    full, small = max((box.width, mask.width), (box.height, mask.height))
    fitting = [
        n
        for n in range(max(1, full // (small + 1)), full // max(1, small - 1) + 1)
        if abs(box.width - n * mask.width) < n and abs(box.height - n * mask.height) < n
    ]
    return min(fitting, key=lambda n: (n.bit_count() > 1, abs(n - full / small)), default=None)
