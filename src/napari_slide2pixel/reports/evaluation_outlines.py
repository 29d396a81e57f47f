"""A cell model's outlines against the annotations: pictures, areas, and a row for each slide."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from napari_slide2pixel.evaluating.folder import slide_folder
from napari_slide2pixel.evaluating.illustrations import (
    SLIDE_FILE,
    SlideIllustration,
    load_illustrations,
)
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.reports.colours import ANNOTATION_COLOUR, BLUE, MASK_COLOUR
from napari_slide2pixel.reports.evaluation_pictures import picture_grid, show_picture
from napari_slide2pixel.reports.page import figure_text
from napari_slide2pixel.results.amounts import area_text

_PICTURES, _COLUMNS = 8, 4
_TRUTHS = {0: "healthy", 1: "lesion"}


def outlines_figure(out: Path, table: pd.DataFrame) -> Figure | None:
    rows = {slide_folder(out, row["slide"]): row for row in _worst_first(table).to_dict("records")}
    if not (pictures := load_illustrations(rows, SLIDE_FILE, SlideIllustration, _PICTURES)):
        return None
    figure, grid = picture_grid(ceil_div(len(pictures), _COLUMNS), _COLUMNS)
    for axes, (folder, picture) in zip(grid.flat, pictures.items(), strict=False):
        name, dice = rows[folder]["slide"], rows[folder]["dice"]
        show_picture(axes, picture.pixels, f"{name[-16:]}: Dice {dice:.2f}")
        axes.plot(*picture.annotated.T, color=ANNOTATION_COLOUR, linewidth=1.3)
        axes.plot(*picture.outlined.T, color=MASK_COLOUR, linewidth=1.3)
    return figure


def areas_figure(table: pd.DataFrame) -> Figure | None:
    areas = table[["annotated_mm2", "outlined_mm2"]].dropna().to_numpy()
    if not areas.any():
        return None
    figure = Figure(figsize=(4.5, 4.3), layout="constrained")
    axes, largest = figure.subplots(), areas.max()
    axes.plot((0, largest), (0, largest), ":", color="0.3")
    axes.scatter(areas[:, 0], areas[:, 1], s=18, color=BLUE, alpha=0.6)
    axes.set(xlabel="annotated area (mm²)", ylabel="outlined area (mm²)", aspect="equal")
    return figure


def slide_cells(table: pd.DataFrame) -> list[list[str]]:
    """Return the report's row for each slide."""
    rows = []
    for row in _worst_first(table).to_dict("records"):
        compared = ["", "", "", "", "unknown"]
        if pd.notna(row["annotated_mm2"]):
            compared = [
                figure_text(row["dice"]),
                figure_text(row["found_share"]),
                f"{row['foci_found']:.0f} of {row['annotated_foci']:.0f}",
                f"{row['false_foci']:.0f}",
                area_text(row["annotated_mm2"]),
            ]
        call = [_TRUTHS.get(row["label"], "unknown"), row["call"], figure_text(row["score"])]
        rows.append([row["slide"], *call, *compared, area_text(row["outlined_mm2"])])
    return rows


def _worst_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(["dice", "annotated_mm2"], ascending=[True, False])
