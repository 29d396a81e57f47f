"""Runs that are stopped, doubled, moved, or spread over workers."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import napari_slide2pixel as s2p
from napari_slide2pixel.errors import RunError
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.places import SlideNotFoundError, annotations_beside
from napari_slide2pixel.results.records import WAITING
from napari_slide2pixel.runs import estimate, slide_task
from napari_slide2pixel.runs.saved import SavedStudy
from tests import making


@pytest.fixture
def rescored(monkeypatch):
    """The names of the slides that are scored from here on."""
    names, score = [], slide_task.score_lesions

    def spy(slide, *arguments, **options):
        names.append(slide.name)
        return score(slide, *arguments, **options)

    monkeypatch.setattr(slide_task, "score_lesions", spy)
    return names


@pytest.fixture
def no_features(tmp_path, monkeypatch, model):
    """An empty cache but for the exported encoder, which is slow to make."""
    graphs = Path(os.environ["SLIDE2PIXEL_CACHE"], "graphs")
    shutil.copytree(graphs, tmp_path / "cache" / "graphs")
    monkeypatch.setenv("SLIDE2PIXEL_CACHE", str(tmp_path / "cache"))


def ranking(results):
    return (results / "ranking.csv").read_text()


def finished(results):
    return len(list(results.glob("slides/*/thumbnail.jpg")))


def test_a_killed_run_resumes(manifest, model, scored, no_features, tmp_path, rescored):
    out, code = tmp_path / "results", "from napari_slide2pixel.cli.app import main; main()"
    command = [sys.executable, "-c", code, "score", manifest, "--model", model.folder, "-o", out]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        while finished(out) < 5 and run.poll() is None:
            time.sleep(0.01)
        run.kill()
    waiting = [r.name for r in ResultsFolder(out).records.values() if r.message == WAITING]
    assert 0 < len(waiting) <= 36
    s2p.score_study(manifest, model, out)
    assert sorted(rescored) == sorted(waiting)
    assert ranking(out) == ranking(scored)


def test_a_full_disk_stops_the_run_and_blames_no_slide(
    manifest, model, scored, tmp_path, monkeypatch
):
    save = np.savez_compressed

    def fill(path, **arrays):
        if finished(tmp_path) == 3:
            Path(path).write_bytes(b"half")
            raise OSError(28, "No space left on device")
        save(path, **arrays)

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez_compressed", fill)
        with pytest.raises(RunError, match="No space"):
            s2p.score_study(manifest, model, tmp_path)
    assert pd.read_csv(tmp_path / "ranking.csv")["message"].value_counts()[WAITING] == 37
    s2p.score_study(manifest, model, tmp_path)
    assert ranking(tmp_path) == ranking(scored)


def test_only_what_changed_or_is_damaged_is_scored_again(model, tmp_path, rescored):
    slides, out = tmp_path / "slides", tmp_path / "results"
    for name in "abcd":
        making.write_slide(slides / f"{name}.tif", making.liver(256, 128))
    s2p.score_study(slides, model, out)
    making.write_slide(slides / "a.tif", making.unseen_pixels())
    (out / "slides/b/arrays.npz").write_bytes(b"")
    (out / "slides/c/slide.json").write_bytes(b"")
    rescored.clear()
    assert s2p.score_study(slides, model, out)["tiles"].tolist() == [12, 2, 2, 2]
    assert rescored == ["a", "b", "c"]
    for setting in ({"exact": True}, {"exact": True, "mpp": 0.52}):
        rescored.clear()
        s2p.score_study(slides, model, out, **setting)
        assert len(rescored) == 4


def test_a_second_run_on_a_folder_is_refused(slide_path, model, tmp_path):
    def start_another(results):
        s2p.score_study(slide_path, model, tmp_path)

    with pytest.raises(RunError, match="Another run"):
        s2p.score_study(slide_path, model, tmp_path, on_change=start_another)


def test_moved_slides_are_found_by_their_content(slide_path, model, tmp_path, rescored):
    old, new = tmp_path / "cluster" / "study", tmp_path / "laptop" / "x" / "mine"
    making.write_slide(old / "scans/1.tif", making.unseen_pixels())
    making.write_geojson(old / "1.geojson", (making.FOCUS, "Necrosis"))
    (old / "m.csv").write_text("slide,annotations\nscans/1.tif,1.geojson\n")
    s2p.score_study(old / "m.csv", model, tmp_path / "results")
    shutil.move(old, new)
    making.write_slide(tmp_path / "laptop" / "1.tif", making.liver(256, 128))

    study = SavedStudy(tmp_path / "results")
    (record,) = study.results.records.values()
    with pytest.raises(SlideNotFoundError):
        study.places.open(record)
    study.places.add(tmp_path / "laptop")
    slide = SavedStudy(tmp_path / "results").places.open(record)
    assert slide.path == new / "scans/1.tif"
    assert annotations_beside(slide.path, record) == new / "1.geojson"
    again = s2p.score_study(new / "m.csv", model, tmp_path / "results")
    assert (again["slide"].tolist(), rescored) == (["1"], ["1"])


def test_a_long_run_says_what_it_needs(slide_path, model, no_features, tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_FEWEST_TILES", 10)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
        with pytest.raises(RunError, match="needs about"):
            s2p.score_study(slide_path, model, tmp_path / "out")
    notices = []
    s2p.score_study(slide_path, model, tmp_path / "out", notify=notices.append)
    assert notices[0].startswith("About 12 tiles")
    assert "The disk will hold them" in notices[0]


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # of the killed worker's sockets
def test_a_scheduler_that_loses_a_worker_gives_the_same_results(
    manifest, model, scored, no_features, tmp_path
):
    options = {"host": "127.0.0.1", "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster:
        victims = [cluster.workers[0].pid]

        def kill_one(results):
            if victims and finished(results.path) >= 5:
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

        address, out = cluster.scheduler_address, tmp_path / "results"
        s2p.score_study(manifest, model, out, scheduler=address, on_change=kill_one)
        trained = tmp_path / "model"
        s2p.train_model(manifest, trained, head="linear", tile_size=making.TILE, scheduler=address)
    assert not victims
    assert ranking(out) == ranking(scored)
    assert s2p.load_model(trained).card.slides == model.card.slides


def test_a_slide_unlike_the_training_slides_is_flagged(slide_path, model, scored, tmp_path):
    grain = making.noise(256, 256) // 3 + np.uint8([150, 60, 140])
    odd = making.write_slide(tmp_path / "odd.tif", grain)
    table = s2p.score_study([slide_path, odd], model, tmp_path / "out").set_index("slide")
    assert table["unfamiliar"].to_dict() == {"unseen": False, "odd": True}
    assert "Unlike the training slides" in table["message"]["odd"]


def test_a_slide_scored_by_itself_keeps_its_row(manifest, model, results, scored):
    notices = []
    s2p.score_study(manifest.parent / "slides/00007.tif", model, results, notify=notices.append)
    assert ranking(results) == ranking(scored)
    assert "also holds 39 slides" in notices[0]


def test_another_slide_does_not_take_an_absent_ones_name(model, tmp_path):
    paths = [
        making.write_slide(tmp_path / f"a/{n}.tif", making.liver(256, 128, seed=n)) for n in (1, 2)
    ]
    s2p.score_study(paths, model, tmp_path / "out")
    paths[0].unlink()
    s2p.score_study(paths, model, tmp_path / "out")
    other = making.write_slide(tmp_path / "b/1.tif", making.liver(256, 128, seed=3))
    assert set(s2p.score_study(other, model, tmp_path / "out")["slide"]) == {"1", "2", "b/1"}
