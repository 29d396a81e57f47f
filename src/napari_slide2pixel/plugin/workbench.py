"""All the widgets, as tabs of one dock."""

from napari import Viewer
from qtpy.QtWidgets import QTabWidget

from napari_slide2pixel.plugin.explain_widget import ExplainWidget
from napari_slide2pixel.plugin.metrics_widget import MetricsWidget
from napari_slide2pixel.plugin.score_widget import ScoreWidget


class Workbench(QTabWidget):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.score = ScoreWidget(napari_viewer)
        self.explain = ExplainWidget(napari_viewer)
        self.metrics = MetricsWidget(napari_viewer)
        self.addTab(self.score, "1  Score")
        self.addTab(self.explain, "2  Explain")
        self.addTab(self.metrics, "3  Metrics")
