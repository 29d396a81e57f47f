"""Pictures of tissue for a report: a field with its scale bar, its outlines and its caption."""

import math
import textwrap
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.typing import ColorType
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.geometry import Box
from napari_slide2pixel.reports.colours import as_hex
from napari_slide2pixel.results.lesions import colour_at, colour_name
from napari_slide2pixel.review.verdicts import ReviewedSlide
from napari_slide2pixel.slides.slide import Slide

FIGURES_FOLDER = "figures"
"""In a results folder. The report shows every PNG file in it."""
_DPI, _INCHES, _LINE_INCHES, _LETTERS_A_LINE = 300, 6.5, 0.17, 95


def draw_field(axes: Axes, slide: Slide, box: Box, width: int) -> None:
    """Draw plain H&E, read at about `width` pixels across, with a scale bar."""
    x, y, wide, high = box
    width = min(width, wide)
    pixels = slide.read_scaled(box, width, max(1, round(width * high / wide)))
    axes.imshow(pixels, extent=(x, x + wide, y + high, y), interpolation="lanczos")
    axes.set_axis_off()
    most = wide * slide.require_mpp() / 4
    power = 10 ** math.floor(math.log10(most))
    microns = max(step * power for step in (1, 2, 5) if step * power <= most)
    label = f"{microns / 1000:g} mm" if microns >= 1000 else f"{microns:g} µm"
    length = microns / slide.require_mpp()
    bar = AnchoredSizeBar(
        axes.transData, length, label, "lower right", 0.3, size_vertical=wide / 150
    )
    axes.add_artist(bar)


def draw_edges(axes: Axes, shapes: Iterable[BaseGeometry], colour: ColorType, width: float) -> None:
    rings = shapely.get_rings(shapely.get_parts(np.array(list(shapes), object)))
    lines = [shapely.get_coordinates(ring) for ring in rings]
    axes.add_collection(LineCollection(lines, colors=[colour], linewidths=width), autolim=False)


def caption_of(slide: ReviewedSlide) -> str:
    """Return the slide, its animal and dose, and the readers' findings that count."""
    record = slide.record
    facts = [f"Slide {record.name}"]
    facts += [f"{name} {record.cell(name)}" for name in ("animal", "dose") if record.cell(name)]
    facts += filter(None, map(record.cell, ("sex", "organ")))
    findings = [
        ", ".join(filter(None, (own.finding, verdict.grade)))
        for own in slide.opinions.values()
        if (verdict := own.counted) and verdict.verdict == "lesion"
    ]
    if findings:
        return f"{', '.join(facts)}. Finding: {'; '.join(findings)}."
    said = f"Not read for {record.lesion}. Call: {record.call_text}"
    if slide.verdict:
        said = f"Reader, on {record.lesion}: {slide.verdict}"
    return f"{', '.join(facts)}. {said}."


def save_figure(
    path: Path,
    slide: Slide,
    view: Box,
    caption: str,
    outlines: Iterable[BaseGeometry] = (),
    lesion: str = "",
    place: int = 0,
) -> None:
    """Save the part of a view that lies on the slide, 6.5 inches long at 300 dpi.

    The outlines get the colour of `lesion`, which is the model's at `place`.
    """
    x, y = max(view.x, 0), max(view.y, 0)
    right, bottom = min(view.x + view.width, slide.width), min(view.y + view.height, slide.height)
    if right <= x or bottom <= y:
        raise Slide2PixelError("The slide is not in view.")
    box = Box(x, y, right - x, bottom - y)
    wide, high = _INCHES * np.array(box[2:]) / max(box[2:])
    if outlines := list(outlines):
        caption += f" {colour_name(place)}: {lesion}, outlined by Slide2Pixel."
    lines = textwrap.wrap(caption, _LETTERS_A_LINE)
    below = _LINE_INCHES * (len(lines) + 0.6)
    figure = Figure(figsize=(_INCHES, high + below))
    axes = figure.add_axes((0, below / (high + below), wide / _INCHES, high / (high + below)))
    draw_field(axes, slide, box, round(wide * _DPI))
    draw_edges(axes, outlines, as_hex(colour_at(place)), 0.9)
    figure.text(
        0.005, 0.85 * below / (high + below), "\n".join(lines), size=9, va="top", parse_math=False
    )
    with atomic(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=_DPI)
