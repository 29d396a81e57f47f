"""One cohort's scores, or lesion areas, by dose group."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from napari_slide2pixel.reports.colours import BLUE, ORANGE
from napari_slide2pixel.statistics.controls import FEWEST_CONTROLS
from napari_slide2pixel.statistics.doses import is_control
from napari_slide2pixel.statistics.trend import Cohort, p_text


def draw_cohort(axes: Axes, cohort: Cohort) -> None:
    if cohort.shares:
        groups = [100 * np.array(shares) for shares in cohort.shares.values()]
        name, top = "lesion area, % of tissue", max(own.max(initial=0) for own in groups) or 1
    else:
        groups, name, top = [expit(logits) for logits in cohort.logits.values()], "score", 1
    for dose, values in zip(cohort.logits, groups, strict=True):
        if is_control(dose) and len(values) >= FEWEST_CONTROLS:
            axes.axhspan(min(values), max(values), color="0.88", linewidth=0)
    for place, values in enumerate(groups):
        if len(values):
            spread = np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]
            sideways = np.random.default_rng(0).permutation(spread)
            axes.hlines(np.median(values), place - 0.3, place + 0.3, ORANGE)
            axes.plot(place + sideways, values, "o", color=BLUE, markersize=4, alpha=0.8)
    labels = [
        f"{textwrap.fill(dose[:30], 10)}\nn = {len(own)}" for dose, own in cohort.logits.items()
    ]
    axes.set_xticks(range(len(labels)), labels, parse_math=False)
    axes.set(xlim=(-0.5, max(len(labels), 1) - 0.5), ylim=(-0.04 * top, 1.04 * top))
    axes.set_ylabel(f"{name}\n(line: median)", fontsize=8)
    axes.tick_params(labelsize=8)
    test = "no test" if cohort.p_value is None else p_text(cohort.p_value)
    title = textwrap.fill(f"{cohort.title}: {test}", 44, max_lines=4)
    axes.set_title(title, fontsize=9, parse_math=False)
