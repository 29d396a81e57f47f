"""summary.json: means with their counts, and with intervals from resampling slides."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from napari_slide2pixel.evaluating.agreement import METRICS
from napari_slide2pixel.evaluating.whole_slide import SlideAgreement
from napari_slide2pixel.statistics.counts import (
    Floats,
    auc_from_histograms,
    interval,
    ratio,
    resampled,
)

SUMMARY_FILE = "summary.json"
TABLES = ("slides", "tiles", "agreement", "pairs", "blurring", "randomising")
_AUC_BINS = 500


class Mean(BaseModel, frozen=True):
    """A figure with its 95% interval over slides. What is undefined is None.

    Attributes:
        mean: The figure.
        low: The lower end of the interval.
        high: The upper end of the interval.
        count: The number of tiles, pairs of tiles or slides for which the figure is defined.
        slides: The number of slides that these come from.
    """

    mean: float | None
    low: float | None
    high: float | None
    count: int
    slides: int


class Estimate(Mean, frozen=True):
    """The `Mean` of one metric for one map.

    Attributes:
        metric: The metric's name, such as `precision`, `precision_chance` or `iou`.
        map: The map's name, such as `abs`.
        threshold: The rank at which the map was turned into a mask, where one was.
        at: The tiles' overlap, the blurred share, or the middle of a bin, in views that have one.
    """

    metric: str
    map: str
    threshold: float | None = None
    at: float | None = None


class WholeSlides(BaseModel, frozen=True):
    """How a cell model's outlines and calls agree with the annotations and labels of all slides.

    Areas are added up before they are divided, so that a false outline on a healthy slide counts.

    Attributes:
        compared: The number of slides with an annotated lesion or a label of 0. Only these count
            in the figures on outlines.
        total: Their areas and foci, added up.
        dice: Twice the shared area over the sum of the annotated and the outlined area.
        found_share: The outlined share of the annotated area.
        area_ratio: The outlined area over the annotated area.
        area_correlation: Pearson's correlation of the slides' outlined and annotated areas. None
            with fewer than three slides, or where either area is the same on all.
        auc: The ROC AUC of the scores of the slides that have a label or an annotated lesion.
        sensitivity: The suspected share of the slides with the lesion, with its exact binomial
            interval. The other intervals are from resampling the slides.
        specificity: The share of the healthy slides on which it is not suspected, likewise.
    """

    compared: int
    total: SlideAgreement
    dice: Mean
    found_share: Mean
    area_ratio: Mean
    area_correlation: float | None
    auc: Mean
    sensitivity: Mean
    specificity: Mean


class Summary(BaseModel, frozen=True):
    """What an evaluation measured. `evaluate` returns it and saves it as `summary.json`.

    Attributes:
        format_version: The version of the file's format.
        model: The model's folder.
        truth: The segmenter's folder, where one stood in for the annotations.
        lesion_class: The class that the maps were compared with.
        class_note: Says that this class was taken for the lesion, where it has another name.
        annotation_notes: Warnings about files that are named for another slide, miss their slide,
            or have shapes on other focal planes.
        seed: The seed that was given.
        sample: The sample size that was given, or None for all tiles.
        maps: The names of the maps that were measured.
        slides: The names of the slides that were evaluated.
        trained_on: The slides that a model was trained on, or whose study it was trained on.
        trained_on_included: Whether those were evaluated too.
        without_truth: The slides with no outline of the class and no label of 0. Nothing is known
            of their tiles, so they are left out of agreement, the tile AUC and the figures on
            outlines.
        faults: The reason for each slide that could not be evaluated, under its name.
        whole_slides: The figures on outlines and calls. None for a model that scores whole tiles.
        tile_auc: The ROC AUC of the tiles' scores.
        views: The estimates, grouped under `agreement`, `stability`, `blurring`, `randomising`, and
            breakdowns such as `agreement_by_score` and `stability_by_overlap`.
    """

    format_version: Literal[1, 2] = 2
    model: str
    truth: str | None
    lesion_class: str | None
    class_note: str = ""
    annotation_notes: list[str] = []
    seed: int
    sample: int | None
    maps: list[str]
    slides: list[str]
    trained_on: list[str]
    trained_on_included: bool
    without_truth: list[str]
    faults: dict[str, str]
    whole_slides: WholeSlides | None = None
    tile_auc: Mean
    views: dict[str, list[Estimate]]

    def find(
        self, view: str, metric: str, kind: str, threshold: float | None = None
    ) -> list[Estimate]:
        """Return the estimates of one metric for one map, or an empty list if there are none.

        Args:
            view: A key of `views`, such as `agreement`.
            metric: The metric's name, such as `precision`.
            kind: The map's name, such as `abs`.
            threshold: Keeps only the estimates at this threshold. By default all are kept.
        """
        return [
            each
            for each in self.views.get(view, ())
            if (each.metric, each.map) == (metric, kind) and threshold in (None, each.threshold)
        ]


@dataclass(frozen=True)
class _View:
    table: str
    metrics: list[str]
    at: Callable[[pd.DataFrame], "pd.Series[float]"] | None = None
    undefined_as_zero: bool = False


def _bins(values: "pd.Series[float]", width: float) -> "pd.Series[float]":
    return (((values // width).clip(upper=round(1 / width) - 1) + 0.5) * width).round(4)


_IOU = ["iou", "iou_chance"]
_VIEWS = {
    "agreement": _View("agreement", METRICS),
    "agreement_all_tiles": _View("agreement", METRICS, undefined_as_zero=True),
    "agreement_by_score": _View("agreement", METRICS, lambda t: _bins(t["score"], 0.2)),
    "agreement_by_area": _View("agreement", METRICS, lambda t: _bins(t["precision_chance"], 0.1)),
    "stability": _View("pairs", _IOU),
    "stability_by_overlap": _View("pairs", _IOU, lambda t: t["overlap"]),
    "stability_by_score_difference": _View(
        "pairs", _IOU, lambda t: _bins((t["score"] - t["score2"]).abs(), 0.2)
    ),
    "stability_by_masked_area": _View("pairs", _IOU, lambda t: _bins(t["masked_area"], 0.05)),
    "blurring": _View(
        "blurring",
        ["score", "score_after", "score_after_chance", "logit_drop", "logit_drop_chance"],
        lambda t: t["blurred"],
    ),
    "randomising": _View("randomising", ["correlation", *_IOU]),
}


def summarise(
    slides: Iterable[Mapping[str, pd.DataFrame]], seed: int, *, predicted: bool
) -> tuple[Mean, dict[str, list[Estimate]]]:
    """Return the tile AUC and the views. Only sums are kept of each slide's tables."""
    sums: dict[str, list[pd.DataFrame]] = defaultdict(list)
    tiles = []
    for tables in slides:
        if "tiles" in tables:  # a needle core may fill no tile
            tiles.append(tables["tiles"][["logit", "lesion_area"]].dropna().to_numpy(float))
        for name, view in _VIEWS.items():
            if view.table in tables and (predicted or not view.undefined_as_zero):
                sums[name].append(_sums(tables[view.table], view))
    views = {name: _estimates(pd.concat(own), seed) for name, own in sums.items()}
    return auc_of([own for own in tiles if len(own)], seed), views


def _sums(table: pd.DataFrame, view: _View) -> pd.DataFrame:
    table = table.assign(at=view.at(table)) if view.at else table
    keys = [key for key in ("map", "threshold", "at") if key in table]
    long = table.melt(keys, view.metrics, "metric")
    if view.undefined_as_zero:  # the paper's way with tiles that have no predicted lesion
        long = long.fillna({"value": 0})
    return long.dropna().groupby(["metric", *keys])["value"].agg(["sum", "count"])


def _estimates(sums: pd.DataFrame, seed: int) -> list[Estimate]:
    estimates = []
    names = list(map(str, sums.index.names))
    for key, own in sums.groupby(names):
        mean = pooled_ratio(own["sum"].to_numpy(), own["count"].to_numpy(), seed)
        figures = mean.model_dump() | {"count": int(own["count"].sum())}
        estimates.append(Estimate.model_validate(dict(zip(names, key, strict=True), **figures)))
    return estimates


def pooled_ratio(above: Floats, below: Floats, seed: int) -> Mean:
    """Return the ratio of two sums, from a value of each for each slide."""
    slides = len(below)
    if not below.sum():
        return Mean(mean=None, low=None, high=None, count=slides, slides=slides)
    draws = resampled(slides, seed)
    low, high = interval(ratio(draws @ above, draws @ below), slides)
    return Mean(mean=above.sum() / below.sum(), low=low, high=high, count=slides, slides=slides)


def auc_of(slides: list[np.ndarray], seed: int) -> Mean:
    """Return the ROC AUC from each slide's rows of (logit, lesion). Any lesion is positive."""
    logits, areas = np.vstack([np.empty((0, 2)), *slides]).T
    positive, ranks = areas > 0, rankdata(logits)
    if positive.all() or not positive.any():
        return Mean(mean=None, low=None, high=None, count=len(logits), slides=len(slides))
    auc = roc_auc_score(positive, logits)
    counts = np.zeros((2, len(slides), _AUC_BINS))
    owners = np.repeat(range(len(slides)), list(map(len, slides)))
    np.add.at(
        counts,
        (positive.astype(int), owners, ((ranks - 1) * _AUC_BINS // len(ranks)).astype(int)),
        1,
    )
    low, high = interval(auc_from_histograms(*resampled(len(slides), seed) @ counts), len(slides))
    return Mean(mean=auc, low=low, high=high, count=len(logits), slides=len(slides))
