import threading

import pytest

from tests.plugin.user import User


@pytest.fixture
def user(make_napari_viewer, qtbot, monkeypatch):
    viewer = make_napari_viewer(show=True, block_plugin_discovery=False)
    yield User(viewer, qtbot, monkeypatch)
    viewer.layers.clear()
    qtbot.waitUntil(
        lambda: all(thread.name != "slide2pixel" for thread in threading.enumerate()),
        timeout=60_000,
    )
    qtbot.wait(200)


@pytest.fixture
def explained(user, slide_path, model_folder):
    """The user, with the unseen slide scored and its top tile explained."""
    user.open_slide(slide_path)
    user.score_slide(model_folder)
    user.explain_selected()
    return user
