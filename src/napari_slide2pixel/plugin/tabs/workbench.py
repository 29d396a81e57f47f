"""All the widgets, as tabs of one dock."""

from napari import Viewer
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QSizePolicy, QTabBar, QTabWidget, QWidget

from napari_slide2pixel.plugin.qt.controls import stack
from napari_slide2pixel.plugin.tabs.explain.widget import ExplainWidget
from napari_slide2pixel.plugin.tabs.metrics.widget import MetricsWidget
from napari_slide2pixel.plugin.tabs.score.widget import ScoreWidget
from napari_slide2pixel.plugin.tabs.shared.view_bar import ViewBar
from napari_slide2pixel.plugin.tabs.study.widget import StudyWidget
from napari_slide2pixel.plugin.tabs.train.widget import TrainWidget


class Workbench(QWidget):
    """The dock that holds every tab, in the order of the work, under the bar that they share."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.score = ScoreWidget(napari_viewer)
        self.explain = ExplainWidget(napari_viewer)
        self.metrics = MetricsWidget(napari_viewer)
        self.study = StudyWidget(napari_viewer)
        self.train = TrainWidget(napari_viewer)
        self.view_bar = ViewBar(self.score.canvas)
        self._tabs = QTabWidget()
        self._tabs.addTab(self.score, "Score")
        self._tabs.addTab(self.explain, "Explain")
        self._tabs.addTab(self.metrics, "Metrics")
        self._tabs.addTab(self.study, "Study")
        self._tabs.addTab(self.train, "Train")
        stack(self, self.view_bar, self._tabs).setSpacing(4)
        # Or napari would add a stretch under the tabs.
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def sizeHint(self) -> QSize:  # noqa: N802
        return self._tabs.sizeHint()  # the bar's buttons would ask for more than they need

    def currentWidget(self) -> QWidget | None:  # noqa: N802
        return self._tabs.currentWidget()

    def setCurrentWidget(self, tab: QWidget) -> None:  # noqa: N802
        self._tabs.setCurrentWidget(tab)

    def indexOf(self, tab: QWidget) -> int:  # noqa: N802
        return self._tabs.indexOf(tab)

    def tabBar(self) -> QTabBar | None:  # noqa: N802
        return self._tabs.tabBar()
