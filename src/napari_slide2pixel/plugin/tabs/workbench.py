"""All the widgets, as tabs of one dock."""

from napari import Viewer
from qtpy.QtWidgets import QTabWidget

from napari_slide2pixel.plugin.tabs.explain.widget import ExplainWidget
from napari_slide2pixel.plugin.tabs.metrics.widget import MetricsWidget
from napari_slide2pixel.plugin.tabs.score.widget import ScoreWidget
from napari_slide2pixel.plugin.tabs.study.widget import StudyWidget
from napari_slide2pixel.plugin.tabs.train.widget import TrainWidget


class Workbench(QTabWidget):
    """The dock that holds every tab, in the order of the work."""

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
