import gc
import threading

import napari
import pytest

from napari_slide2pixel.plugin.state.preferences import remember
from tests import fabricated
from tests.plugin.user import User


@pytest.fixture(autouse=True)
def data_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("SLIDE2PIXEL_DATA", str(folder))
    return folder


@pytest.fixture
def three(tmp_path):
    """The results of three small annotated slides, written with no network."""
    return fabricated.write_three(tmp_path / "three")


@pytest.fixture
def ten(tmp_path):
    """The results of ten small slides in three dose groups, written with no network."""
    return fabricated.write_study(tmp_path / "ten")


@pytest.fixture
def user(qtbot, monkeypatch):
    remember(model=None, reader="", blind=False)
    gc.freeze()  # napari collects garbage for each layer removed, which is slow in a full process
    viewer = napari.Viewer()
    yield (user := User(viewer, qtbot, monkeypatch))
    user.study.run.job.cancel()
    viewer.layers.clear()
    qtbot.waitUntil(
        lambda: all(thread.name != "slide2pixel" for thread in threading.enumerate()),
        timeout=60_000,
    )
    qtbot.wait(200)
    viewer.close()


@pytest.fixture
def explained(user, slide_path, model_folder):
    """The user, with the unseen slide scored and its top tile explained."""
    user.open_slide(slide_path)
    user.score_slide(model_folder)
    user.explain_selected()
    return user
