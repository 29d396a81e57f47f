"""Explained tiles set against a pathologist's annotations."""

from collections.abc import Iterable, Sequence

import pandas as pd

from napari_slide2pixel.annotations.truth import Truth
from napari_slide2pixel.explaining.explanation import DEFAULT_KIND, DEFAULT_THRESHOLD, Explanation
from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.metrics import overlap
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
    """Return a row per tile and threshold.

    A tile with no annotated pixel has NaN for each metric, so a column's mean leaves it out.
    """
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
    figures = (
        overlap.intersection(mask, annotated),
        overlap.intersection_chance(mask, annotated),
        overlap.precision(mask, annotated, threshold),
        overlap.precision_chance(annotated),
    )
    return (*explanation.tile, explanation.score, kind, threshold, *figures)
