import threading

import napari
import pytest

from tests.plugin.user import User


@pytest.fixture
def user(qtbot, monkeypatch):
    viewer = napari.Viewer()
    yield User(viewer, qtbot, monkeypatch)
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
