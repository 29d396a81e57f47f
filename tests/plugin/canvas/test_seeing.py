"""Hiding the overlays, the objectives, the overview and the ruler."""

import dataclasses

import numpy as np
import pytest
from napari.layers import Shapes
from qtpy.QtCore import QPoint, Qt

from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.state.preferences import remember
from napari_slide2pixel.plugin.state.result import Result
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.tissue.coverage import Coverage
from tests import fabricated
from tests.making import TILE
from tests.plugin.user import LEFT

CONTROL = Qt.KeyboardModifier.ControlModifier


@pytest.fixture(autouse=True)
def forget_choices():
    yield
    remember(hides_overlays=False, overlay_opacity=1.0, shows_overview=True)


def picture(user):
    return user.viewer.screenshot(flash=False)


def is_plain(user):
    """Tell whether the canvas looks as it would with nothing but the slide."""
    others = [each for each in user.viewer.layers if each.visible]
    others.remove(user.canvas.current.layer)
    seen = picture(user)
    for layer in others:
        layer.visible = False
    plain = picture(user)
    for layer in others:
        layer.visible = True
    return np.array_equal(seen, plain)


def test_hiding_lasts_across_slides_and_days_and_ends_for_drawing(user, tmp_path):
    bar, dock = user.tabs.view_bar, user.tabs.parentWidget()
    user.open_results(fabricated.write_outlined(tmp_path))
    user.click_row(0)
    (annotations,) = user.canvas.views.loaded_shapes()
    assert not is_plain(user)
    user.qtbot.keyClick(user.study.table, "h")
    assert is_plain(user)
    assert "HIDDEN" in bar.hide_button.text()
    annotations.visible = False
    user.press(bar.hide_button)
    assert not annotations.visible
    assert not user.canvas.current.overlays[Role.SCORES].visible

    bar.opacity_slider.setValue(50)
    user.wait(lambda: annotations.opacity == 0.5)
    user.press_key("h")
    user.click_row(1)
    outlines = user.canvas.current.overlays[Role.OUTLINES]
    assert outlines.name == "model's outlines"
    assert is_plain(user)
    tomorrow = Session()
    assert (tomorrow.hides_overlays, tomorrow.overlay_opacity) == (True, 0.5)
    dock.hide()  # nothing would say that they are hidden
    assert outlines.opacity == 1
    dock.show()
    assert outlines.opacity == 0

    drawn = user.draw_box(100, 20, 140, 60)
    assert (drawn.nshapes, outlines.opacity) == (1, 0.5)
    user.press_key("h")
    assert drawn.opacity == 0
    user.drag((150, 20), (170, 40), (190, 60))
    assert drawn.nshapes == 2
    assert drawn.opacity > 0


def test_objectives_fade_the_fills_and_the_overview_goes_to_a_click(user, tmp_path):
    bar, navigation = user.tabs.view_bar, user.canvas.navigation
    user.open_slide(fabricated.write_slide(tmp_path / "a.tif"))
    view = user.canvas.current
    half = Coverage(0.5, False, np.array([[True, False]]), TILE)
    scores = dataclasses.replace(fabricated.scores(2), coverage=half)
    view.state.set_result(Result(view.slide, tmp_path, fabricated.CARD, scores))
    fills = [view.overlays[role] for role in (Role.UNEXAMINED, Role.SCORES)]
    for key, power in enumerate((2, 4, 10, 20, 40), 1):
        user.press_key(str(key), CONTROL)
        across = user.on_screen(100, 0)[0] - user.on_screen(0, 0)[0]
        assert 100 * view.slide.mpp / across == pytest.approx(10 / power)
        assert float(bar.readout.text().strip("at x")) == power
        assert [fill.opacity > 0 for fill in fills] == [power < 20] * 2
    user.press(bar.objectives[4])
    assert [fill.opacity for fill in fills] == [0.35, 0.5]
    assert not bar.overview.isVisible()

    user.look_at(20, 20, 16)
    user.qtbot.mouseClick(bar.overview, LEFT, pos=QPoint(112, 37))
    assert navigation.centre == pytest.approx((1.5 * TILE, 0.5 * TILE), abs=2)
    assert bar.overview.field.contains(1.5 * TILE, 0.5 * TILE)
    user.press(bar.overview_button)
    assert not bar.overview.isVisible()


def test_the_ruler_measures_and_is_no_annotation(user, tmp_path, data_folder):
    ruler = user.tabs.view_bar.ruler
    user.open_slide(fabricated.write_slide(tmp_path / "a.tif"))
    user.press_key("w")
    assert ruler.isVisible()
    for key, length in (("4", "250 µm"), ("1", "2.50 mm")):
        user.press_key(key, CONTROL)
        user.qtbot.mousePress(ruler, LEFT, pos=QPoint(50, 50))
        user.qtbot.mouseRelease(ruler, LEFT, pos=QPoint(350, 450))
        assert ruler.text == length
    assert not any(isinstance(layer, Shapes) for layer in user.viewer.layers)
    assert not [*data_folder.rglob("*.geojson")]
    user.go_to(user.metrics)
    user.press(user.metrics.draw_button)
    assert not ruler.isVisible()
