"""A cell model's figures for whole slides: a row for each, and their sum over all."""

import math
from dataclasses import asdict, fields

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from scipy.stats import binomtest

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.evaluating.checks import Row
from napari_slide2pixel.evaluating.illustrations import SlideIllustration, slide_illustration
from napari_slide2pixel.evaluating.summary import Mean, WholeSlides, auc_of, pooled_ratio
from napari_slide2pixel.evaluating.whole_slide import SlideAgreement, compare_outlines, joined
from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.results.calls import are_suspected
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.slides.slide import Slide

_FEWEST_TO_CORRELATE = 3  # any two points lie on a line


def measure_slide(
    slide: Slide, scores: Scores, lesion: Annotations, label: int | None
) -> tuple[Row, SlideIllustration | None]:
    """Return a slide's row, and its picture if there is something to compare.

    `lesion` holds the annotations of the lesion's class. With none on the slide, only a label of 0
    says that there is nothing to find.
    """
    found = compare_outlines(scores.outlines, lesion, slide, classes=lesion.classes)
    figures = {"dice": found.dice, "found_share": found.found_share, **asdict(found)}
    label, picture = 1 if found.annotated_foci else label, None
    if not found.annotated_foci and label != 0:
        own = {name: figures[name] for name in ("outlined_mm2", "outlined_foci")}
        figures = dict.fromkeys(figures, math.nan) | own
    elif found.annotated_foci or found.outlined_foci:
        picture = slide_illustration(
            slide, joined(lesion.regions, slide), joined(scores.outlines.regions, slide)
        )
    call = {"score": scores.slide_score, "logit": scores.slide_logit, "call": scores.call}
    return {"label": label, **call, **figures}, picture


def sum_up(table: pd.DataFrame, seed: int) -> WholeSlides:
    """Return the figures over all slides, from their rows."""
    known, labelled = table.dropna(subset="annotated_mm2"), table.dropna(subset="label")
    annotated, outlined, shared = (
        known[f"{name}_mm2"].to_numpy(float) for name in ("annotated", "outlined", "shared")
    )
    correlation = None
    if len(known) >= _FEWEST_TO_CORRELATE and np.ptp(annotated) and np.ptp(outlined):
        correlation = np.corrcoef(annotated, outlined)[0, 1]
    sums = {each.name: known[each.name].sum() for each in fields(SlideAgreement)}
    has_lesion, suspected = labelled["label"].to_numpy() == 1, are_suspected(labelled["logit"])
    return WholeSlides(
        compared=len(known),
        total=TypeAdapter(SlideAgreement).validate_python(sums),
        dice=pooled_ratio(2 * shared, annotated + outlined, seed),
        found_share=pooled_ratio(shared, annotated, seed),
        area_ratio=pooled_ratio(outlined, annotated, seed),
        area_correlation=correlation,
        auc=auc_of(list(labelled[["logit", "label"]].to_numpy(float)[:, None]), seed),
        sensitivity=_share(suspected[has_lesion]),
        specificity=_share(~suspected[~has_lesion]),
    )


def _share(hits: Mask) -> Mean:
    """Return a share with its exact interval. Resampling would make 4 of 4 look certain."""
    if not (slides := len(hits)):
        return Mean(mean=None, low=None, high=None, count=0, slides=0)
    low, high = binomtest(int(hits.sum()), slides).proportion_ci()
    return Mean(mean=hits.mean(), low=low, high=high, count=slides, slides=slides)
