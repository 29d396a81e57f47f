"""From the coordinates of an annotation file to a slide's pixels."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.slide import Slide

Frame = Literal["scan", "qupath", "stage"]
"""Pixels from the scan's corner, pixels from its scanned bounds, or nanometres on the glass."""


@dataclass(frozen=True)
class Placement:
    """Multiply by the scale, then add the offset. Both are (x, y)."""

    scale: tuple[float, float] = (1, 1)
    offset: tuple[float, float] = (0, 0)

    def points(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        return points * self.scale + self.offset

    def region(self, region: Region) -> Region:
        if self == Placement():
            return region
        return replace(region, geometry=shapely.transform(region.geometry, self.points))

    def after_undoing(self, earlier: "Placement") -> "Placement":
        scale = np.divide(self.scale, earlier.scale)
        offset = self.offset - scale * earlier.offset
        return Placement(tuple(scale.tolist()), tuple(offset.tolist()))


def placement_on(slide: Slide, frame: Frame, *, cropped: bool | None = None) -> Placement:
    """Return where a file's coordinates lie on a slide. `cropped` overrides the slide's own."""
    cropped = slide.cropped if cropped is None else cropped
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
