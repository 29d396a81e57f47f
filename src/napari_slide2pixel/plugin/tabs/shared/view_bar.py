"""The bar above the tabs: overlays, objectives, the ruler and the overview."""

from contextlib import suppress
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QPushButton, QSlider, QWidget
from superqt.utils import qdebounced

from napari_slide2pixel.plugin.canvas.canvas import Canvas
from napari_slide2pixel.plugin.canvas.overview import Overview
from napari_slide2pixel.plugin.canvas.ruler import Ruler
from napari_slide2pixel.plugin.canvas.window import canvas_widget
from napari_slide2pixel.plugin.qt.controls import button, stack
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.preferences import LEAST_OPACITY
from napari_slide2pixel.reports.colours import ORANGE

OBJECTIVES = (2, 4, 10, 20, 40)
_ALARM = f"QPushButton {{ background: {ORANGE}; color: black; }}"


class ViewBar(QWidget):
    """How the slide is seen. Its keys are borrowed while it shows and a slide is open.

    Attributes:
        ruler: Lies on the canvas, like `overview`. Both are made when the bar first shows.
    """

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas, self._session = canvas, canvas.session
        self.ruler: Ruler | None = None
        self.overview: Overview | None = None
        self.hide_button = button("", "Hide or show all that is drawn on the slide.", self._hide)
        self.opacity_slider = QSlider(Qt.Orientation.Horizontal)
        self.opacity_slider.setRange(round(100 * LEAST_OPACITY), 100)
        self.opacity_slider.setToolTip("The opacity of the overlays.")
        self.ruler_button = button("Ruler (W)", "Drag on the slide to measure.", self._refresh)
        self.overview_button = button(
            "Overview", "Show the whole slide in a corner. Click in it to go there.", self._remember
        )
        self.ruler_button.setCheckable(True)
        self.overview_button.setCheckable(True)
        self.objectives = {
            power: _Objective(canvas, power, key) for key, power in enumerate(OBJECTIVES, 1)
        }
        self.readout = QLabel()
        self.readout.setToolTip("The present magnification. 10x shows 1 µm on a screen pixel.")
        self.readout.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.readout.setFixedWidth(64)
        column = stack(
            self,
            (self.hide_button, QLabel("Opacity"), self.opacity_slider, self.ruler_button),
            (*self.objectives.values(), self.readout, self.overview_button),
        )
        column.setSpacing(3)
        self.hide_button.setFixedWidth(160)
        self.setMinimumWidth(370)  # until napari styles them, the buttons would widen the dock
        # A click takes the focus out of any field, and the bar passes every key on to napari.
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        for control in self.findChildren((QPushButton, QSlider)):
            control.setFocusPolicy(Qt.FocusPolicy.NoFocus)

        self._remember_soon = qdebounced(self._remember, timeout=50, parent=self)
        self.opacity_slider.valueChanged.connect(self._on_slider)
        canvas.keys.claim("H", self, self._hide, self._has_slide)
        canvas.keys.claim("W", self, self._toggle_ruler, self._has_slide)
        listen(self._show_choices, self._session.overlays_changed)
        listen(self._show_magnification, canvas.navigation.moved)
        listen(self._refresh, self._session.current_changed)
        listen(self._put_ruler_down, canvas.drawing_started)
        self._show_choices()
        self._show_magnification()

    def showEvent(self, event: Any) -> None:  # noqa: N802
        canvas = self._canvas
        if self.ruler is None and (screen := canvas_widget(canvas.viewer)) is not None:
            self.ruler = Ruler(screen, self._session, canvas.navigation)
            self.overview = Overview(screen, canvas.views, canvas.navigation)
            self.destroyed.connect(self.ruler.deleteLater)
            self.destroyed.connect(self.overview.deleteLater)
        self._follow_dock()

    def hideEvent(self, event: Any) -> None:  # noqa: N802
        with suppress(RuntimeError, ReferenceError):  # the window may be closing
            self._follow_dock()

    def _follow_dock(self) -> None:
        self._canvas.opacity.set_controlled(self.isVisible())
        self._refresh()

    def _has_slide(self) -> bool:
        return self._session.current is not None

    def _hide(self) -> None:
        self._session.set_hides_overlays(not self._session.hides_overlays)

    def _toggle_ruler(self) -> None:
        self.ruler_button.click()

    def _put_ruler_down(self) -> None:
        self.ruler_button.setChecked(False)
        self._refresh()

    def _on_slider(self) -> None:
        self._remember_soon()

    def _remember(self) -> None:
        opacity, overview = self.opacity_slider.value() / 100, self.overview_button.isChecked()
        self._session.set_overlay_opacity(opacity)
        self._session.set_shows_overview(overview)

    def _show_choices(self) -> None:
        session = self._session
        hidden = session.hides_overlays
        self.hide_button.setText("Overlays HIDDEN (H)" if hidden else "Hide overlays (H)")
        self.hide_button.setStyleSheet(_ALARM if hidden else "")
        self.opacity_slider.setEnabled(not hidden)
        self.opacity_slider.setValue(round(100 * session.overlay_opacity))
        self.overview_button.setChecked(session.shows_overview)
        self._refresh()

    def _show_magnification(self) -> None:
        power = self._canvas.navigation.magnification
        self.readout.setText(f"at {power:.{0 if power > 9.95 else 1}f}x" if power else "")
        for objective in self.objectives.values():
            objective.setEnabled(power is not None)

    def _refresh(self) -> None:
        self.ruler_button.setEnabled(self._has_slide())
        if self.ruler is not None and self.overview is not None:
            measures = self.isVisible() and self._has_slide() and self.ruler_button.isChecked()
            self.ruler.setVisible(measures)
            if not measures:
                self.ruler.clear()
            self.overview.set_wanted(self.isVisible() and self._session.shows_overview)


class _Objective(QPushButton):
    """A button, with its key, that changes to one magnification."""

    def __init__(self, canvas: Canvas, power: int, key: int) -> None:
        super().__init__(f"{power}x")
        self._canvas, self._power = canvas, power
        self.setToolTip(f"{10 / power:g} µm on a screen pixel (Ctrl+{key})")
        self.clicked.connect(self._magnify)
        canvas.keys.claim(f"Control-{key}", self, self._magnify, self._has_slide)

    def _magnify(self) -> None:
        self._canvas.navigation.magnify(self._power)

    def _has_slide(self) -> bool:
        return self._canvas.session.current is not None
