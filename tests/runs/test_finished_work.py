"""Scoring again, after slides have gone offline, been renamed, copied, dropped or damaged."""

import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import napari_slide2pixel as s2p
from napari_slide2pixel.errors import CancelledError, RunError
from napari_slide2pixel.exports import results as exporting
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.review.verdicts import Review
from napari_slide2pixel.runs import estimate
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.statistics.trend import cohorts_of
from napari_slide2pixel.training import validation
from tests import making

DOSES = {"a": "Control", "b": "Control", "c": "High", "d": "High"}


class Desk:
    """Four scored slides, with a verdict on the last."""

    def __init__(self, folder, manifest, model):
        self.slides, self.out, self.model = folder / "slides", folder / "results", model
        self.slides.mkdir()
        for name, source in zip(DOSES, ("00000", "00001", "00008", "00009"), strict=True):
            shutil.copy(manifest.parent / f"slides/{source}.tif", self.file(name))
        self.before = self.score(self.manifest(DOSES))
        self.review().verdicts.add(Verdict(slide="d", verdict="lesion"))

    def file(self, name):
        return self.slides / f"{name}.tif"

    def manifest(self, doses, file="m.csv"):
        rows = "".join(f"slides/{name}.tif,S,{dose}\n" for name, dose in doses.items())
        (path := self.slides.parent / file).write_text(f"slide,study,dose\n{rows}")
        return path

    def score(self, source, **options):
        return s2p.score_study(source, self.model, self.out, **options).set_index("slide")

    def review(self):
        return Review(ResultsFolder(self.out))

    def verdicts(self):
        return {s.record.name: s.verdict_text for s in self.review().slides() if s.verdict}

    def counted(self):
        (cohort,) = cohorts_of(ResultsFolder(self.out).records.values())
        return {record.name: record.cell("dose") for record in cohort.records}


@pytest.fixture
def desk(tmp_path, manifest, model):
    return Desk(tmp_path, manifest, model)


@pytest.mark.parametrize("slip", ["one offline", "all offline", "5", "500"])
def test_a_failed_attempt_never_replaces_a_result(desk, run, slip):
    offline = {"one offline": "a", "all offline": "abcd"}.get(slip, "")
    for name in offline:
        desk.file(name).rename(desk.slides.parent / name)
    command = ("score", desk.manifest(DOSES), "--model", desk.model.folder, "-o", desk.out)
    status, printed = run(*command, "--leading", 0, *([] if offline else ["--mpp", slip]))
    assert (status, "NOT REFRESHED: a" in printed) == (3, True)
    after = pd.read_csv(desk.out / "ranking.csv", index_col="slide")
    assert after["score"].tolist() == pytest.approx(desk.before["score"].tolist())
    assert "Not refreshed" in after["message"]["a"]
    assert len(ResultsFolder(desk.out).scores("a").grid) == 4
    for name in offline:
        (desk.slides.parent / name).rename(desk.file(name))
    assert desk.score(desk.manifest(DOSES)).equals(desk.before)


@pytest.mark.parametrize("change", ["blank", "cut"])
def test_only_a_changed_file_loses_its_score_and_its_verdict_stays(desk, change):
    if change == "blank":
        making.write_slide(desk.file("d"), np.full((256, 256, 3), making.GLASS, np.uint8))
    else:
        desk.file("d").write_bytes(desk.file("d").read_bytes()[:5000])
    assert desk.score(desk.slides)["score"].dropna().index.sort_values().tolist() == list("abc")
    assert desk.verdicts()["d"].startswith("lesion")


def test_a_full_disk_leaves_the_earlier_score(desk, monkeypatch):
    def fill(path, **arrays):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez_compressed", fill)
    with pytest.raises(RunError, match="No space"):
        desk.score(desk.slides, exact=True)
    results = ResultsFolder(desk.out)
    assert {n: results.scores(n).slide_score for n in DOSES} == desk.before["score"].to_dict()


@pytest.mark.parametrize("by", ["manifest", "folder"])
@pytest.mark.parametrize(
    "moves", [["dx"], ["dx", "cd"], ["dt", "ad", "ta"]], ids=["renamed", "shifted", "swapped"]
)
def test_a_slide_is_its_content(desk, moves, by):
    was = {name: name for name in DOSES}
    for old, new in moves:
        desk.file(old).rename(desk.file(new))
        was[new] = was.pop(old)
    doses = {name: DOSES[old] for name, old in was.items()}
    after = desk.score(desk.manifest(doses) if by == "manifest" else desk.slides)
    assert after["score"].to_dict() == {n: desk.before["score"][old] for n, old in was.items()}
    assert desk.counted() == doses
    assert desk.verdicts() == {name: "lesion" for name, old in was.items() if old == "d"}


def test_a_renamed_slide_opens_before_it_is_scored_again(desk):
    desk.file("d").rename(desk.file("x"))
    study = SavedStudy(desk.out)
    assert study.places.open(study.results.records["d"]).path == desk.file("x")


def test_a_copy_is_listed_and_not_counted(desk):
    shutil.copy(desk.file("d"), desk.file("e"))
    after = desk.score(desk.manifest(DOSES | {"e": "High"}))
    assert "same scan as d" in after["message"]["e"]
    assert desk.counted() == DOSES


@pytest.mark.parametrize("file", ["m.csv", "m-corrected.csv"])
def test_a_slide_that_the_manifest_has_dropped_is_not_counted(desk, file):
    kept = {name: DOSES[name] for name in "abc"}
    assert "no longer lists" in desk.score(desk.manifest(kept, file))["message"]["d"]
    desk.score(desk.slides)
    assert desk.counted() == kept
    desk.score(desk.manifest(DOSES))
    assert desk.counted() == DOSES


def test_a_second_batch_of_a_study_drops_nothing(desk, slide_path):
    shutil.copy(slide_path, desk.file("e"))
    desk.score(desk.manifest({"e": "High"}, "second.csv"))
    assert desk.counted() == DOSES | {"e": "High"}


def test_a_corrected_file_name_leaves_no_listing_behind(desk):
    desk.score(desk.manifest(DOSES | {"typo": "High"}))
    assert desk.score(desk.manifest(DOSES)).equals(desk.before)


def spoil(folder, damage):
    record = folder / "slide.json"
    if damage == "other logit":
        stored = json.loads(record.read_text())
        stored["lesions"][0]["logit"] = -9.0
        record.write_text(json.dumps(stored))
    elif damage == "other tiles":
        for name in ("tiles.csv", "arrays.npz"):
            shutil.copy(folder.with_name("a") / name, folder)
    elif damage == "other record":
        shutil.copy(folder.with_name("a") / "slide.json", folder)
    elif damage == "moved tile":
        tiles = pd.read_csv(folder / "tiles.csv")
        tiles.assign(x=tiles["x"] + 128).to_csv(folder / "tiles.csv", index=False)
    elif damage == "no record":
        record.unlink()
    else:
        (folder / damage).write_bytes(b"")


@pytest.mark.parametrize(
    "damage",
    ["other logit", "other tiles", "other record", "moved tile", "no record", "arrays.npz"],
)
def test_a_damaged_slide_is_named_and_the_rest_is_exported(desk, run, tmp_path, damage):
    spoil(desk.out / "slides" / "d", damage)
    if damage != "moved tile":
        assert ResultsFolder(desk.out).records["d"].score is None
    status, printed = run("export", desk.out, "-o", tmp_path / "out")
    assert (status, "NOT EXPORTED: d" in printed) == (3, True)
    assert sorted(file.name[0] for file in (tmp_path / "out").glob("*.geojson")) == list("abc")
    assert desk.score(desk.manifest(DOSES)).equals(desk.before)


def test_export_goes_on_after_a_stop(desk, tmp_path, monkeypatch):
    written, write = [], exporting.write_for_qupath

    def stop_once(path, *rest):
        written.append(path.name)
        if len(written) == 3:
            raise KeyboardInterrupt
        write(path, *rest)

    monkeypatch.setattr(exporting, "write_for_qupath", stop_once)
    with pytest.raises(KeyboardInterrupt):
        s2p.export_results(desk.out, tmp_path / "out")
    files = s2p.export_results(desk.out, tmp_path / "out")
    assert (len(written), sorted(files)) == (5, sorted((tmp_path / "out").iterdir()))
    with pytest.raises(s2p.Slide2PixelError, match="in use"):
        s2p.export_results(desk.out, tmp_path / "out")


def test_training_goes_on_from_its_finished_folds(manifest, model, tmp_path, monkeypatch):
    fitted, fit = [], validation.fit_linear
    monkeypatch.setattr(validation, "fit_linear", lambda *a: fitted.append(1) or fit(*a))
    options = {"head": "linear", "tile_size": making.TILE, "encoder": making.SMALL_ENCODER}

    def stop(*_):
        raise CancelledError

    def stop_at_the_third(stage, done, total):
        if (stage, done) == ("Folds", 2):
            stop()

    for stopping in ({"progress": stop_at_the_third}, {"add_files": stop}):
        with pytest.raises(CancelledError):
            s2p.train_model(manifest, tmp_path / "model", **options, **stopping)
    metrics = s2p.train_model(manifest, tmp_path / "model", **options)
    assert len(fitted) == len(metrics.folds)


def test_training_counts_a_copied_scan_once(manifest, model, tmp_path):
    table = pd.read_csv(manifest).assign(slide=lambda t: f"{manifest.parent}/" + t["slide"])
    copy = table.tail(1).assign(slide=shutil.copy(table["slide"][39], tmp_path), study="S0")
    pd.concat([table, copy]).to_csv(tmp_path / "m.csv", index=False)
    options = {"head": "linear", "tile_size": making.TILE, "encoder": making.SMALL_ENCODER}
    s2p.train_model(tmp_path / "m.csv", tmp_path / "model", **options)
    assert len(s2p.load_model(tmp_path / "model").card.slides) == 40


def test_trainings_disk_check_counts_the_features(manifest, model, tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_measure", lambda *_: (1e6, 1.0, 9.5e9))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**9))
    with pytest.raises(RunError, match=r"needs about 9\.6 GB"):
        s2p.train_model(manifest, tmp_path / "model", tile_size=making.TILE)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_file_name_that_is_not_utf8_is_scored(desk, run, slide_path, tmp_path):
    odd = Path(shutil.copy(slide_path, desk.slides / os.fsdecode(b"f\xe9e.tif")))
    command = ("score", desk.slides, "--model", desk.model.folder, "-o", desk.out, "--leading", 0)
    assert run(*command)[0] == run(*command)[0] == 0
    study = SavedStudy(desk.out)
    assert [study.places.open(r).path for r in study.results.ranked() if r.tiles == 12] == [odd]
    assert run("export", desk.out, "-o", tmp_path / "out")[0] == 0


def test_export_follows_each_slides_cropping(desk, tmp_path):
    results = ResultsFolder(desk.out)
    for name, cropped in {"a": None, "b": False, "c": False}.items():
        record = results.records[name]
        bounds = record.bounds._replace(x=10)
        results.save(record.model_copy(update={"bounds": bounds, "cropped": cropped}))
    results.set_cropped(results.records["c"], True)
    s2p.export_results(desk.out, tmp_path / "out")
    tiles = (s2p.read_annotations(tmp_path / f"out/{name}.tiles.geojson") for name in "abc")
    assert [each.regions[0].geometry.bounds[0] for each in tiles] == [-10, 0, -10]


def test_an_offline_slide_listed_with_no_extension_keeps_its_score(desk):
    manifest = desk.manifest(DOSES)
    manifest.write_text(manifest.read_text().replace(".tif", ""))
    desk.file("a").unlink()
    assert desk.score(manifest)["score"].equals(desk.before["score"])
    assert desk.counted() == DOSES
