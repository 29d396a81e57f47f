"""Bad input, cancelled work and two slides: the widgets stay usable and nothing is misplaced."""

import shutil
import threading

import numpy as np
import pytest

from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.slides.slide import Slide
from tests import making


@pytest.fixture
def gate(monkeypatch, empty_cache):
    """Holds scoring at the slide's last row of tiles, until it is set."""
    opened, read_tile = threading.Event(), Slide.read_tile

    def held(slide, tile, side):
        assert tile.y < 2 * making.TILE or opened.wait(60)
        return read_tile(slide, tile, side)

    monkeypatch.setattr(Slide, "read_tile", held)
    yield opened
    opened.set()


def start_scoring(user, slide_path, model_folder):
    user.open_slide(slide_path)
    user.score_slide(model_folder, wait=False)
    user.wait(lambda: Role.SCORES in user.canvas.current.overlays)


def test_each_fault_gets_a_message_and_the_widget_still_works(user, model_folder, tmp_path):
    message = user.score.job.message
    assert "Open a slide" in user.score.hint.text()
    (tmp_path / "<b>notes.svs").write_text("no slide")
    user.open_slide(tmp_path / "<b>notes.svs")
    assert "<b>notes.svs is not a slide" in message.text()

    user.open_slide(making.write_slide(tmp_path / "blank.tif", np.full((300, 300, 3), 244, "u1")))
    user.score_slide(model_folder)
    assert "No tissue" in message.text()

    user.open_slide(making.write_slide(tmp_path / "no size.tif", making.unseen_pixels(), None))
    user.score_slide(tmp_path)
    assert "not a model" in message.text()
    user.score_slide(model_folder)
    assert "no usable pixel size" in message.text()
    user.type_into(user.score.mpp_edit.native, "0,5")
    damaged = shutil.copytree(model_folder, tmp_path / "damaged")
    (damaged / "head.safetensors").write_bytes(b"")
    user.score_slide(damaged)
    assert "is damaged" in message.text()

    user.score_slide(model_folder)
    assert not message.text()
    assert "necrosis suspected" in user.score.headline.text()
    assert list(user.canvas.current.layer.scale) == [0.5, 0.5]


def test_a_torch_failure_ends_the_job(user, slide_path, model_folder, monkeypatch, empty_cache):
    def fail(*_):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(Slide, "read_tile", fail)
    user.open_slide(slide_path)
    user.score_slide(model_folder)
    assert "out of memory" in user.score.job.message.text()
    assert user.score.score_button.isEnabled()


def test_a_cancelled_run_leaves_no_half_coloured_slide(user, slide_path, model_folder, gate):
    start_scoring(user, slide_path, model_folder)
    user.press(user.score.job.cancel_button)
    gate.set()
    user.wait(lambda: not user.score.job.is_busy)
    assert len(user.viewer.layers) == 1
    assert user.score.job.message.text() == "Cancelled."


def test_closing_the_slide_in_mid_run_leaves_nothing(user, slide_path, model_folder, gate):
    start_scoring(user, slide_path, model_folder)
    user.viewer.layers.remove(user.canvas.current.layer)
    gate.set()
    user.wait(lambda: not user.score.job.is_busy)
    assert not user.viewer.layers


def test_scores_never_show_over_another_slide(user, slide_path, model_folder, gate, tmp_path):
    start_scoring(user, slide_path, model_folder)
    first = user.canvas.current
    other = making.write_slide(tmp_path / "other.tif", making.liver(256, 256))
    user.viewer.open(other, plugin="napari-slide2pixel")
    gate.set()
    user.wait(lambda: not user.score.job.is_busy)
    assert [layer.name for layer in user.viewer.layers if layer.visible] == ["other"]
    assert not user.score.headline.isVisible()

    first.layer.visible = True
    assert not user.viewer.layers["other"].visible
    assert first.overlays[Role.SCORES].visible
    assert "necrosis suspected" in user.score.headline.text()


def test_deleting_a_dock_in_mid_run_leaves_the_other_tabs_working(
    user, slide_path, model_folder, gate
):
    user.open_slide(slide_path)
    user.session.choose_model(model_folder)
    dock, second = user.viewer.window.add_plugin_dock_widget("napari-slide2pixel", "Score")
    user.press(second.score_button)
    user.wait(lambda: Role.SCORES in user.canvas.current.overlays)
    user.viewer.window.remove_dock_widget(dock)
    with user.qtbot.waitSignal(second.destroyed):
        second.deleteLater()
    gate.set()
    user.wait(lambda: len(user.viewer.layers) == 1)
    user.score_slide(model_folder)
    assert "necrosis suspected" in user.score.headline.text()
