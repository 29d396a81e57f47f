"""The table and the plot of the Metrics widget."""

import pandas as pd

from napari_slide2pixel.evaluating.agreement import METRICS
from napari_slide2pixel.plugin.qt.controls import Plot
from napari_slide2pixel.reports.colours import BLUE, ORANGE

METRIC_HEADINGS = [
    ("Touches", "Intersection: 1 if the explanation touches the annotation."),
    ("chance", "How often it would touch if moved at random."),
    ("Precision", "The share of the explanation that lies inside the annotation."),
    ("chance", "The annotated share of the tile."),
]


def show_curves(plot: Plot, rows: pd.DataFrame, threshold: float) -> None:
    """Plot the mean figures, and their chance levels, against the map's threshold."""
    means = rows.groupby("threshold")[METRICS].mean()
    plot.show()
    with plot.redrawn() as (axes,):
        for metric, colour in (("precision", BLUE), ("intersection", ORANGE)):
            axes.plot(means[metric], "o-", color=colour, markersize=3, label=metric)
            axes.plot(means[f"{metric}_chance"], ":", color=colour, label="by chance")
        axes.axvline(threshold, color="0.7", zorder=0)
        axes.set_ylim(0, 1.05)
        axes.set_xlabel("threshold", fontsize=8)
        axes.tick_params(labelsize=8)
        axes.legend(fontsize=8, ncols=2, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
