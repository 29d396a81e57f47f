import shutil
import threading

import napari
import pytest
import shapely

import napari_slide2pixel as s2p
from napari_slide2pixel.plugin.preferences import remember
from tests import making
from tests.plugin.user import User


@pytest.fixture(autouse=True)
def data_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("SLIDE2PIXEL_DATA", str(folder))
    return folder


@pytest.fixture(scope="session")
def _three_scored(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    for seed, name in enumerate("abc"):
        making.write_slide(folder / f"{name}.tif", making.liver(256, 128, seed=seed))
        making.write_geojson(folder / f"{name}.geojson", (shapely.box(10, 10, 60, 60), "Necrosis"))
    rows = (f"{name}.tif,{name}.geojson,{dose}" for dose, name in enumerate("abc"))
    (folder / "m.csv").write_text("\n".join(["slide,annotations,dose", *rows]))
    s2p.score_study(folder / "m.csv", model, folder / "results")
    return folder / "results"


@pytest.fixture
def three(_three_scored, tmp_path):
    """The results of three small annotated slides, for a test to change."""
    return shutil.copytree(_three_scored, tmp_path / "three")


@pytest.fixture
def user(qtbot, monkeypatch):
    remember(model=None, reader="", blind=False)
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
