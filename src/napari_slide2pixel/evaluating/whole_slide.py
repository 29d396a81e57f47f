"""A whole slide's outlines set against its annotations. Imports no torch."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.evaluating.agreement import lone_lesion
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.results.amounts import area_text
from napari_slide2pixel.slides.slide import Slide

_ROUNDING = 1e-6  # px²: what two areas that only touch can seem to share


@dataclass(frozen=True)
class SlideAgreement:
    """How well outlines agree with annotations. `compare_outlines` returns it.

    A focus is one connected area: shapes that overlap or share an edge are one focus.

    Attributes:
        annotated_mm2: The annotated area in mm².
        outlined_mm2: The outlined area in mm².
        shared_mm2: The area that is both annotated and outlined, in mm².
        annotated_foci: The number of annotated foci.
        foci_found: How many of those an outline overlaps, by however little.
        outlined_foci: The number of outlined foci.
        false_foci: How many of those overlap no annotation.
    """

    annotated_mm2: float
    outlined_mm2: float
    shared_mm2: float
    annotated_foci: int
    foci_found: int
    outlined_foci: int
    false_foci: int

    @property
    def dice(self) -> float:
        """Twice the shared area over the sum of both areas. NaN if there is neither."""
        both = self.annotated_mm2 + self.outlined_mm2
        return 2 * self.shared_mm2 / both if both else math.nan

    @property
    def found_share(self) -> float:
        """The outlined share of the annotated area, from 0 to 1. NaN with nothing annotated."""
        return self.shared_mm2 / self.annotated_mm2 if self.annotated_mm2 else math.nan

    def sentences(self) -> list[str]:
        """Return the figures in plain words."""
        annotated, outlined = (
            f"{area_text(a)} mm²" for a in (self.annotated_mm2, self.outlined_mm2)
        )
        if not self.annotated_foci and not self.outlined_foci:
            return ["Nothing is annotated, and nothing is outlined."]
        if not self.annotated_foci:
            return [f"Nothing is annotated, but {_foci(self.false_foci)} outlined ({outlined})."]
        if not self.outlined_foci:
            return [
                f"Nothing is outlined, but {_foci(self.annotated_foci)} annotated ({annotated})."
            ]
        return [
            f"The outlines cover {_percent(self.found_share)} of the annotated area.",
            f"Annotated foci that an outline reaches: {self.foci_found} of {self.annotated_foci}.",
            f"Outlined foci where nothing is annotated: {self.false_foci} of {self.outlined_foci}.",
            f"The outlined area is {outlined}, and the annotated area is {annotated}.",
            f"Their overlap (Dice) is {self.dice:.2f}, where 1 is a perfect match and 0 is none.",
        ]


def compare_outlines(
    outlines: Annotations,
    annotations: Annotations,
    slide: Slide,
    *,
    classes: str | Sequence[str] | None = None,
) -> SlideAgreement:
    """Measure how well outlines agree with annotations over a whole slide.

    Shapes that overlap count once. Holes, points, lines and what lies off the slide do not count.

    Args:
        outlines: A model's `Scores.outlines`, or drawn ones. All their classes count.
        annotations: The slide's annotations. For a healthy slide they are empty.
        slide: The slide that both lie on.
        classes: The annotated classes that mark the lesion. It may be left out if only one class
            can be a lesion.

    Returns:
        Both areas, their overlap, and the foci that were found and that are false.

    Raises:
        Slide2PixelError: The lesion's class is unclear or absent, or the slide has no pixel size.
    """
    classes = lone_lesion(annotations) if classes is None else classes
    annotated = joined(regions_of(annotations, classes), slide)
    outlined = joined(outlines.regions, slide)
    pieces = _polygons([annotated & outlined])
    inside, pixel_mm2 = shapely.point_on_surface(pieces), (slide.require_mpp() / 1000) ** 2
    return SlideAgreement(
        annotated_mm2=annotated.area * pixel_mm2,
        outlined_mm2=outlined.area * pixel_mm2,
        shared_mm2=min(float(shapely.area(pieces).sum()), annotated.area, outlined.area)
        * pixel_mm2,
        annotated_foci=len(annotated.geoms),
        foci_found=_count_holding(annotated, inside),
        outlined_foci=len(outlined.geoms),
        false_foci=len(outlined.geoms) - _count_holding(outlined, inside),
    )


def regions_of(annotations: Annotations, classes: str | Sequence[str]) -> list[Region]:
    """Return the regions of some classes, named in any letter case."""
    annotations.mask(0, 0, 1, 1, classes=classes)  # refuses a class that is absent
    wanted = set(map(comparable, [classes] if isinstance(classes, str) else classes))
    return [each for each in annotations.regions if comparable(each.class_name) in wanted]


def joined(regions: Iterable[Region], slide: Slide) -> shapely.MultiPolygon:
    """Return what regions cover of a slide, with one polygon for each focus."""
    shapes = np.array([each.geometry for each in regions], object)
    whole = shapely.union_all(_polygons(shapely.make_valid(shapes, method="structure")))
    return shapely.MultiPolygon(
        list(_polygons([whole & shapely.box(0, 0, slide.width, slide.height)]))
    )


def _polygons(shapes: Sequence[BaseGeometry] | NDArray[np.object_]) -> NDArray[np.object_]:
    parts = shapely.get_parts(shapely.get_parts(shapes))  # a collection can hold a multipolygon
    return np.asarray(parts[shapely.area(parts) > _ROUNDING])


def _count_holding(foci: shapely.MultiPolygon, points: NDArray[np.object_]) -> int:
    holders, _ = shapely.STRtree(points).query(shapely.get_parts(foci), predicate="intersects")
    return len(np.unique(holders))


def _foci(count: int) -> str:
    return "1 focus is" if count == 1 else f"{count} foci are"


def _percent(share: float) -> str:
    """Return a share as a percentage that is not rounded to none or to all."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"
