"""All the widgets, as tabs of one dock."""

from napari import Viewer
from qtpy.QtWidgets import QTabWidget

from napari_slide2pixel.plugin.explain_widget import ExplainWidget
from napari_slide2pixel.plugin.metrics_widget import MetricsWidget
from napari_slide2pixel.plugin.score_widget import ScoreWidget
from napari_slide2pixel.plugin.study_widget import StudyWidget
from napari_slide2pixel.plugin.train_widget import TrainWidget


class Workbench(QTabWidget):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.score = ScoreWidget(napari_viewer)
        self.explain = ExplainWidget(napari_viewer)
        self.metrics = MetricsWidget(napari_viewer)
        self.study = StudyWidget(napari_viewer)
        self.train = TrainWidget(napari_viewer)
        self.addTab(self.score, "Score")
        self.addTab(self.explain, "Explain")
        self.addTab(self.metrics, "Metrics")
        self.addTab(self.study, "Study")
        self.addTab(self.train, "Train")
