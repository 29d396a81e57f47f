"""A user at a real viewer: everything goes through Qt's mouse and keyboard events."""

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication, QFileDialog

from napari_slide2pixel.plugin.canvas.canvas import Canvas

LEFT = Qt.MouseButton.LeftButton


class User:
    patience = 120
    """Seconds."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self._monkeypatch = viewer, qtbot, monkeypatch
        viewer.window.resize(1400, 900)
        _, self.tabs = viewer.window.add_plugin_dock_widget("napari-slide2pixel", "All steps")
        self.score, self.explain = self.tabs.score, self.tabs.explain
        self.metrics, self.study, self.train = self.tabs.metrics, self.tabs.study, self.tabs.train
        self.canvas = Canvas.of(viewer)
        self.session = self.canvas.session
        self._screen = viewer.window._qt_viewer.canvas

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=1000 * self.patience)

    def go_to(self, widget):
        bar = self.tabs.tabBar()
        self.qtbot.mouseClick(bar, LEFT, pos=bar.tabRect(self.tabs.indexOf(widget)).center())

    def press(self, button):
        self.qtbot.waitUntil(button.isVisible)
        assert button.isEnabled()
        self.qtbot.mouseClick(button, LEFT)

    def type_into(self, line_edit, text):
        line_edit.selectAll()
        self.qtbot.keyClicks(line_edit, str(text))
        self.qtbot.keyClick(line_edit, Qt.Key.Key_Return)

    def keys(self, *keys):
        """Press keys where they would land: on whatever has the focus."""
        for key in keys:
            self.qtbot.keyClick(QApplication.focusWidget() or self._screen.native, key)
            self.wait(lambda: not self.study.slides.job.is_busy)
            self.qtbot.wait(10)

    def click_into(self, field):
        field.window().activateWindow()
        self.wait(field.window().isActiveWindow)
        self.qtbot.mouseClick(field, LEFT)
        assert field.hasFocus()

    def draw_box(self, left, top, right, bottom):
        """Press Draw, and drag a rectangle. Return its layer."""
        self.go_to(self.metrics)
        self.press(self.metrics.draw_button)
        layer = self.viewer.layers[-1]
        layer.mode = "add_rectangle"
        self.drag((left, top), ((left + right) / 2, (top + bottom) / 2), (right, bottom))
        self.qtbot.wait(20)
        return layer

    def will_choose(self, path):
        for dialog in ("getOpenFileName", "getSaveFileName"):
            self._monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))
        self._monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    def open_slide(self, path):
        self.go_to(self.score)
        self.will_choose(path)
        self.press(self.score.open_button)
        self.wait(lambda: not self.score.job.is_busy)

    def score_slide(self, model_folder, *, wait=True):
        self.go_to(self.score)
        self.type_into(self.score.model.edit.native, model_folder)
        self.press(self.score.score_button)
        self.wait(lambda: not (wait and self.score.job.is_busy))

    def explain_selected(self):
        self.go_to(self.explain)
        self.press(self.explain.explain_button)
        self.wait(lambda: not self.explain.job.is_busy)

    def open_annotations(self, path):
        self.go_to(self.metrics)
        self.will_choose(path)
        self.press(self.metrics.open_button)
        self.wait(lambda: not self.metrics.loading.is_busy)

    def train_from(self, manifest, out, lesion):
        self.go_to(self.train)
        self.choose(self.train.manifest_button, manifest, self.train.job)
        self.finish_training(out, lesion)

    def finish_training(self, out, lesion):
        self.type_into(self.train.lesion_edit.native, lesion)
        self.type_into(self.train.out_edit.line_edit.native, out)
        self.press(self.train.train_button)
        self.wait(lambda: not self.train.job.is_busy)
        self.press(self.train.use_button)

    def start_study(self, manifest, out):
        self.go_to(self.study)
        self.choose(self.study.run.manifest_button, manifest, self.study.run.job)
        self.type_into(self.study.run.out_edit.line_edit.native, out)
        self.press(self.study.run.start_button)

    def open_results(self, folder):
        self.go_to(self.study)
        self.choose(self.study.open_button, folder, self.study.job)

    def choose(self, button, path, job):
        self.will_choose(path)
        self.press(button)
        self.wait(lambda: not job.is_busy)

    def click_row(self, row):
        table = self.study.table
        table.scrollTo(cell := table.slides.index(row, 1))
        self.qtbot.mouseClick(table.viewport(), LEFT, pos=table.visualRect(cell).center())
        self.wait(lambda: not self.study.slides.job.is_busy)

    def column(self, column):
        slides = self.study.table.slides
        return [slides.data(slides.index(row, column)) for row in range(slides.rowCount())]

    def give_verdict(self, judgement, reader="R"):
        self.go_to(self.study)
        if self.study.verdict.reader != reader:
            self.type_into(self.study.verdict.reader_edit.native, reader)
            self.wait(lambda: not self.study.slides.job.is_busy)
        self.press(self.study.verdict.buttons[judgement])
        self.qtbot.wait(20)

    def figures(self):
        self.wait(lambda: self.metrics.rows is not None)
        return self.metrics.rows

    def on_screen(self, x, y):
        """Return where on the canvas a point of the slide lies, from the camera alone."""
        camera, scale = self.viewer.scene.camera, self.canvas.current.layer.scale[-1]
        world = (np.array([x, y]) - 0.5) * scale
        size = np.array([self._screen.native.width(), self._screen.native.height()])
        return (world - camera.center[:0:-1]) * camera.zoom + size / 2

    def click_slide(self, x, y):
        self.qtbot.mouseClick(self._screen.native, LEFT, pos=self._point(x, y))

    def drag(self, *points):
        self.qtbot.mousePress(self._screen.native, LEFT, pos=self._point(*points[0]))
        for point in points[1:]:
            self.qtbot.wait(20)
            self.qtbot.mouseMove(self._screen.native, self._point(*point))
        self.qtbot.wait(20)
        self.qtbot.mouseRelease(self._screen.native, LEFT, pos=self._point(*points[-1]))

    def press_key(self, key, *modifier):
        self.qtbot.keyClick(self._screen.native, key, *modifier)

    def look_at(self, x, y, screen_pixels_per_pixel):
        camera, scale = self.viewer.scene.camera, self.canvas.current.layer.scale[-1]
        camera.center = (0, (y - 0.5) * scale, (x - 0.5) * scale)
        camera.zoom = screen_pixels_per_pixel / scale
        self.qtbot.wait(200)

    def see_only(self, layer):
        """Return a screenshot of one layer, on black."""
        shown = [other for other in self.viewer.layers if other.visible and other is not layer]
        opacities = [other.opacity for other in shown]
        for other in shown:
            other.opacity = 0
        self.viewer.canvas.overlays.scale_bar.visible = False
        picture = self.viewer.screenshot(flash=False)[..., :3]
        for other, opacity in zip(shown, opacities, strict=True):
            other.opacity = opacity
        return picture

    def _point(self, x, y):
        return QPoint(*np.round(self.on_screen(x, y)).astype(int).tolist())
