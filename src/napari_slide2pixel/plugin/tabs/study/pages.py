"""Tabs that take the height of the page in front, and not that of their tallest."""

from qtpy.QtWidgets import QSizePolicy, QTabWidget


def fit_to_page(tabs: QTabWidget) -> None:
    def fit(current: int) -> None:
        for index in range(tabs.count()):
            if page := tabs.widget(index):
                policy = (
                    QSizePolicy.Policy.Preferred if index == current else QSizePolicy.Policy.Ignored
                )
                page.setSizePolicy(policy, policy)
        tabs.updateGeometry()

    tabs.currentChanged.connect(fit)
    fit(tabs.currentIndex())
