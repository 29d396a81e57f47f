"""One cohort's scores by dose group."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from napari_slide2pixel.reports.colours import BLUE, ORANGE
from napari_slide2pixel.statistics.trend import Cohort


def draw_cohort(axes: Axes, cohort: Cohort) -> None:
    for place, logits in enumerate(cohort.logits.values()):
        if logits:
            spread = np.linspace(-0.22, 0.22, len(logits) + 2)[1:-1]
            sideways = np.random.default_rng(0).permutation(spread)
            axes.plot(place + sideways, expit(logits), "o", color=BLUE, markersize=4, alpha=0.8)
            axes.hlines(np.median(expit(logits)), place - 0.3, place + 0.3, ORANGE)
    labels = [
        f"{textwrap.fill(dose[:30], 10)}\nn = {len(own)}" for dose, own in cohort.logits.items()
    ]
    axes.set_xticks(range(len(labels)), labels, parse_math=False)
    axes.set(xlim=(-0.5, max(len(labels), 1) - 0.5), ylim=(-0.04, 1.04))
    axes.set_ylabel("score (line: median)", fontsize=8)
    axes.tick_params(labelsize=8)
    test = "no test" if cohort.p_value is None else f"p = {cohort.p_value:.2g}"
    axes.set_title(f"{cohort.title[:36]}: {test}", fontsize=9, parse_math=False)
