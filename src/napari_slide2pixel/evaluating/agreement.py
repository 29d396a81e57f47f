"""Explained tiles set against a pathologist's annotations."""

import warnings
from collections.abc import Iterable, Sequence

import pandas as pd

from napari_slide2pixel.annotations.class_names import means_no_lesion
from napari_slide2pixel.annotations.truth import Truth, class_for
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.evaluating import overlap
from napari_slide2pixel.explaining.explanation import DEFAULT_KIND, DEFAULT_THRESHOLD, Explanation
from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.progress import Progress, no_progress

METRICS = ["intersection", "intersection_chance", "precision", "precision_chance"]
COLUMNS = ["x", "y", "size", "score", "map", "threshold", *METRICS]


def compare_with_annotations(
    explanations: Sequence[Explanation],
    annotations: Truth,
    *,
    classes: str | Sequence[str] | None = None,
    kind: str = DEFAULT_KIND,
    thresholds: Iterable[float] = (DEFAULT_THRESHOLD,),
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Measure how well explained tiles agree with annotations (eq. 7 and 8).

    Args:
        explanations: The explained tiles of one slide.
        annotations: That slide's `Annotations` or `Segmentation`.
        classes: The classes that mark the lesion. It may be left out if only one class can be a
            lesion.
        kind: The map to compare: `abs`, `mean`, `var`, `evidence` or `steady`.
        thresholds: The ranks, from 0 to 1, at which the map is turned into a mask.
        progress: Called with the name of a stage, the steps done and the steps in all. An exception
            raised in it stops the work.

    Returns:
        A row for each tile and threshold, with the columns `x`, `y`, `size`, `score`, `map`,
        `threshold`, `intersection`, `intersection_chance`, `precision` and `precision_chance`. The
        last four are NaN for a tile with no annotated pixel, so a column's mean leaves it out.

    Raises:
        Slide2PixelError: The lesion's class is unclear or absent, or there is no such map.
    """
    classes = lone_lesion(annotations) if classes is None else classes
    thresholds = list(thresholds)
    rows = []
    for done, explanation in enumerate(explanations):
        progress("Comparing", done, len(explanations))
        height, width = explanation.ranks(kind).shape
        annotated = annotations.mask(*explanation.tile.box, classes=classes, shape=(height, width))
        rows += [agreement_row(explanation, annotated, kind, each) for each in thresholds]
    return pd.DataFrame(rows, columns=COLUMNS)


def agreement_row(
    explanation: Explanation, annotated: Mask, kind: str, threshold: float
) -> tuple[float | str, ...]:
    mask = explanation.mask(threshold, kind)
    # Far from its best window a cell model's gradient is 0. Those ties leave a smaller mask.
    unmasked = threshold if explanation.cells is None else 1 - float(mask.mean())
    figures = (
        overlap.intersection(mask, annotated),
        overlap.intersection_chance(mask, annotated),
        overlap.precision(mask, annotated, unmasked),
        overlap.precision_chance(annotated),
    )
    return (*explanation.tile, explanation.score, kind, threshold, *figures)


def lone_lesion(annotations: Truth) -> list[str]:
    if not annotations.classes:
        return []
    if only := annotations.class_for(""):
        return [only]
    listed = ", ".join(annotations.classes)
    if only := class_for("", [name for name in annotations.classes if not means_no_lesion(name)]):
        warnings.warn(f"Of the classes {listed}, {only!r} was taken for the lesion.", stacklevel=3)
        return [only]
    raise Slide2PixelError(f"Say with `classes` which marks the lesion, if any does: {listed}.")
