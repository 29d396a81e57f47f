import contextlib
import gc
import os
import shutil
import sys

import filelock
import hypothesis
import pytest

import napari_slide2pixel as s2p
from napari_slide2pixel.cli.app import main
from tests import making

os.environ["NAPARI_CONFIG"] = ""  # leave the developer's own settings alone
hypothesis.settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start with two files that each train a shared model, so that no process waits for one."""
    items.sort(key=lambda item: item.path.name not in ("test_docs.py", "test_cell_scores.py"))
    gc.freeze()  # or each collection goes through all that was imported


@pytest.fixture(scope="session")
def common(tmp_path_factory, worker_id):
    """A folder that all test processes share."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


def made_once(path, make):
    with filelock.FileLock(f"{path}.lock"):
        if not path.exists():
            make(path)
    return path


@pytest.fixture(scope="session", autouse=True)
def _own_cache(common, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "SLIDE2PIXEL_CACHE", str(cache_with_graphs(tmp_path_factory.mktemp("cache"), common))
        )
        yield


def cache_with_graphs(folder, common):
    """Exporting an encoder takes ten seconds, so all caches share the exported ones."""
    (common / "graphs").mkdir(exist_ok=True)
    folder.mkdir(exist_ok=True)
    with contextlib.suppress(OSError):  # Windows may allow no link
        (folder / "graphs").symlink_to(common / "graphs")
    return folder


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDE2PIXEL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def manifest(common):
    return made_once(common / "study", making.write_study) / "manifest.csv"


@pytest.fixture(scope="session")
def model_folder(manifest, common):
    options = {"lesion": "necrosis", "head": "mlp", "tile_size": making.TILE, "synthetic": True}
    return made_once(common / "model", lambda out: s2p.train_model(manifest, out, **options))


@pytest.fixture(scope="session")
def model(model_folder):
    return s2p.load_model(model_folder)


@pytest.fixture(scope="session")
def cell_model_folder(manifest, common):
    options = {"lesion": "necrosis", "tile_size": making.TILE, "synthetic": True}
    return made_once(common / "cell-model", lambda out: s2p.train_model(manifest, out, **options))


@pytest.fixture(scope="session")
def cell_model(cell_model_folder):
    return s2p.load_model(cell_model_folder)


@pytest.fixture(scope="session")
def slide_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("unseen") / "unseen.tif"
    making.write_geojson(path.with_suffix(".geojson"), (making.FOCUS, "Necrosis"))
    return making.write_slide(path, making.unseen_pixels())


@pytest.fixture(scope="session")
def segmenter_folder(manifest, common):
    options = {"hold_out": "S3", "epochs": 25, "crop": 64, "tile_size": making.TILE}
    return made_once(
        common / "segmenter", lambda out: s2p.train_segmenter(manifest, out, **options)
    )


@pytest.fixture(scope="session")
def scored(manifest, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    s2p.score_study(manifest, model, folder)
    return folder


@pytest.fixture
def results(scored, tmp_path):
    """The study's results, for a test to change."""
    return shutil.copytree(scored, tmp_path / "results")


@pytest.fixture(scope="session")
def outlined(manifest, cell_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outlined")
    s2p.score_study(manifest, cell_model, folder)
    return folder


@pytest.fixture
def cell_results(outlined, tmp_path):
    """The study's results with the cell model, for a test to change."""
    return shutil.copytree(outlined, tmp_path / "cell-results")


@pytest.fixture
def slide(slide_path):
    return s2p.open_slide(slide_path)


@pytest.fixture
def run(monkeypatch, capsys):
    """Run `slide2pixel`, and return its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["slide2pixel", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, "".join(capsys.readouterr())

    return run
