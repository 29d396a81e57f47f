"""The paper's figures 5, 6 and 8, and the checks: means with their intervals, beside chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from napari_slide2pixel.evaluating.summary import Estimate, Summary
from napari_slide2pixel.reports.colours import MAP_STYLES


@dataclass(frozen=True)
class Panel:
    """Which metric one panel of a figure plots, and against what."""

    view: str
    metric: str
    across: str
    threshold: float | None = None
    title: str = ""


def panels_figure(summary: Summary, rows: Sequence[Sequence[Panel]]) -> Figure | None:
    """Return a figure of the panels, or None where nothing was measured."""
    if not (rows := [row for row in rows if summary.views.get(row[0].view)]):
        return None
    figure = Figure(figsize=(4 * len(rows[0]), 3.1 * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False)
    for axes, panel in zip(grid.flat, (panel for row in rows for panel in row), strict=True):
        _draw(axes, summary, panel)
    grid[0, 0].plot([], [], ":", color="0.3", label="chance")
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    return figure


def _draw(axes: Axes, summary: Summary, panel: Panel) -> None:
    for kind, (colour, marker) in zip(summary.maps, MAP_STYLES, strict=False):
        own = summary.find(panel.view, panel.metric, kind, panel.threshold)
        across, (mean, low, high) = _across(own), _figures(own)
        axes.plot(across, mean, marker=marker, color=colour, markersize=4, label=kind)
        axes.fill_between(across, low, high, color=colour, alpha=0.1, linewidth=0)
        chance = summary.find(panel.view, f"{panel.metric}_chance", kind, panel.threshold)
        axes.plot(_across(chance), _figures(chance)[0], ":", color=colour)
    counted = summary.find(panel.view, panel.metric, summary.maps[0], panel.threshold)
    counts = axes.secondary_xaxis("top")
    counts.set_xticks(_across(counted), [str(each.count) for each in counted])
    counts.tick_params(labelsize=7, labelcolor="0.4", labelrotation=90 * (len(counted) > 8))
    axes.set(xlabel=panel.across, ylabel=panel.metric.replace("_", " ").replace("iou", "IoU"))
    axes.set_title(panel.title, fontsize=10)
    if panel.metric != "logit_drop":
        axes.set_ylim(0, 1.04)


def _across(estimates: Sequence[Estimate]) -> list[float]:
    return [each.threshold or 0 if each.at is None else each.at for each in estimates]


def _figures(estimates: Sequence[Estimate]) -> np.ndarray:
    return (
        np.array([(each.mean, each.low, each.high) for each in estimates], float).reshape(-1, 3).T
    )
