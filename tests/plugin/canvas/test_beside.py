"""A second slide beside the canvas."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint

import napari_slide2pixel as s2p
from tests import fabricated, making
from tests.plugin.user import LEFT


def test_a_second_slide_follows_the_magnification_and_pans_by_itself(user, tmp_path):
    pixels = making.liver(512, 512)
    pixels[200:300, 300:400] = (0, 0, 255)
    control = s2p.open_slide(making.write_slide(tmp_path / "control.tif", pixels), mpp=0.25)
    user.open_slide(fabricated.write_slide(tmp_path / "treated.tif"))
    beside, camera = user.canvas.beside, user.viewer.scene.camera
    width = user.viewer.canvas.size[1]
    beside.show(control, "<b>Control</b>", (350, 250))
    pane = beside.pane

    def blue_columns():
        user.wait(lambda: pane.isVisible() and not pane.picture.is_busy)
        image = pane.picture.grab().toImage()
        row = [image.pixelColor(x, image.height() // 2).getRgb() for x in range(image.width())]
        return np.flatnonzero([red < 60 and blue > 200 for red, _, blue, _ in row])

    for magnification, screen_pixels in ((10, 25), (40, 100)):  # the square is 25 µm wide
        user.canvas.navigation.magnify(magnification)
        assert len(blue_columns()) == pytest.approx(screen_pixels, abs=2)
    assert blue_columns().mean() == pytest.approx(pane.picture.width() / 2, abs=2)
    assert pane.width() == pytest.approx(user.viewer.canvas.size[1], abs=20)

    before, centre = blue_columns().mean(), camera.center
    user.qtbot.mousePress(pane.picture, LEFT, pos=QPoint(100, 100))
    user.qtbot.mouseMove(pane.picture, QPoint(140, 100))
    user.qtbot.mouseRelease(pane.picture, LEFT, pos=QPoint(140, 100))
    assert blue_columns().mean() == pytest.approx(before + 40, abs=2)
    assert camera.center == centre

    user.press(pane.close_button)
    assert not beside.is_open
    user.wait(lambda: user.viewer.canvas.size[1] == width)
