"""The table and the plot of the Metrics widget."""

import math

import pandas as pd
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from napari_slide2pixel.explaining.agreement import METRICS

_HEADINGS = {
    "score": ("Score", "The tile's score."),
    "intersection": ("Touches", "Intersection: 1 if the explanation touches the annotation."),
    "intersection_chance": ("chance", "How often it would touch if moved at random."),
    "precision": ("Precision", "The share of the explanation that lies inside the annotation."),
    "precision_chance": ("chance", "The annotated share of the tile."),
}


def figure_text(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.2f}"


class MetricsTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__(0, len(_HEADINGS))
        for column, (heading, tooltip) in enumerate(_HEADINGS.values()):
            item = QTableWidgetItem(heading)
            item.setToolTip(tooltip)
            self.setHorizontalHeaderItem(column, item)
        header, numbers = self.horizontalHeader(), self.verticalHeader()
        if header is not None and numbers is not None:
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            numbers.hide()
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setFixedHeight(140)

    def show_rows(self, rows: pd.DataFrame) -> None:
        self.setRowCount(len(rows))
        for row, values in enumerate(rows[list(_HEADINGS)].to_numpy(float)):
            for column, value in enumerate(values):
                item = QTableWidgetItem(figure_text(value))
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                self.setItem(row, column, item)


class ThresholdPlot(FigureCanvasQTAgg):
    def __init__(self) -> None:
        super().__init__(Figure(figsize=(3.4, 2.2), layout="constrained"))  # type: ignore[no-untyped-call]
        self.setFixedHeight(220)
        self._axes = self.figure.subplots()

    def show_curves(self, rows: pd.DataFrame, threshold: float) -> None:
        means, axes = rows.groupby("threshold")[METRICS].mean(), self._axes
        axes.clear()
        for metric, colour in (("precision", "#0072b2"), ("intersection", "#e66100")):
            axes.plot(means[metric], "o-", color=colour, markersize=3, label=metric)
            axes.plot(means[f"{metric}_chance"], ":", color=colour, label="by chance")
        axes.axvline(threshold, color="0.7", zorder=0)
        axes.set_ylim(0, 1.05)
        axes.set_xlabel("threshold", fontsize=8)
        axes.tick_params(labelsize=8)
        axes.legend(fontsize=8, ncols=2, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
        self.figure.canvas.draw()
