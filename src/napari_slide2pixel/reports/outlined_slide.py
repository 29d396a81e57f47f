"""One picture of a slide's foci: each outlined, plain, and beside control tissue."""

from matplotlib.figure import Figure

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.reports.colours import DRAWN_COLOUR, as_hex
from napari_slide2pixel.reports.explained_slide import draw_overview, point_at
from napari_slide2pixel.reports.figures import draw_edges, draw_field
from napari_slide2pixel.results.amounts import area_text
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.runs.fields import Field, fields_of
from napari_slide2pixel.slides.slide import Slide

_CLOSE_UPS, _CLOSE_UP_PIXELS = 3, 400


def outlined_slide(
    record: SlideRecord,
    slide: Slide,
    scores: Scores,
    annotations: Annotations,
    control: tuple[Slide, Field] | None,
) -> Figure:
    (top,) = scores.top(1)
    fields = fields_of(record, scores)[:_CLOSE_UPS] or [Field(record, top, top, scores.slide_logit)]
    figure = Figure(figsize=(12, 3.2 * len(fields)), layout="constrained")
    grid = figure.add_gridspec(len(fields), 4)
    draw_overview(overview := figure.add_subplot(grid[0, 0]), slide, scores)
    overview.set_axis_off()
    outlined = [overview]
    for row, field in enumerate(fields):
        x, y, size = field.place
        point_at(overview, row + 1, (x + size / 2, y + size / 2))
        panels = [
            (slide, field, f"{row + 1}: {_title(field, scores)}"),
            (slide, field, "plain H&E"),
        ]
        if control:
            panels.append((*control, f"control {control[1].record.name[-24:]}"))
        for column, (own_slide, own, title) in enumerate(panels, 1):
            axes = figure.add_subplot(grid[row, column])
            draw_field(axes, own_slide, own.box_of(field.microns), _CLOSE_UP_PIXELS)
            axes.set_title(title, fontsize=10, parse_math=False)
            if column == 1:
                outlined.append(axes)
    lesion = annotations.class_for(scores.lesion)
    drawn = [region.geometry for region in annotations.regions if region.class_name == lesion]
    outlines = [region.geometry for region in scores.outlines.regions]
    for axes in outlined:
        draw_edges(axes, drawn, DRAWN_COLOUR, 0.8)
        draw_edges(axes, outlines, as_hex(scores.colour), 1.8)
    return figure


def _title(field: Field, scores: Scores) -> str:
    if not (focus := field.focus):
        return f"top tile, score {scores.slide_score:.2f}"
    title = f"{area_text(focus.mm2)} mm², score {focus.score:.2f}"
    return f"{title}\nunlike anything in training" if focus.peak in scores.unfamiliar else title
