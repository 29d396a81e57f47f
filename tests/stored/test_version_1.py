"""Files that the release with format version 1 wrote, by make_version_1.py, and later formats."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import napari_slide2pixel as s2p
from napari_slide2pixel.explaining.store import load_explanations
from napari_slide2pixel.reports.training import report_training
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.runs.saved import SavedStudy


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("version-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def then(old, what):
    return json.loads((old / "shown.json").read_text())[what]


def assert_as_it_was_shown(old):
    review = SavedStudy(old / "results").review
    assert not review.fault
    for now, shown in zip(review.slides(), then(old, "slides"), strict=True):
        assert [now.record.name, now.record.score, now.model_score, now.verdict_text, now.note] == (
            pytest.approx(shown, abs=1e-4)
        )


def edit(path, change):
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | change(stored)))


@pytest.mark.parametrize("head", ["mlp", "linear"])
def test_a_model_gives_the_scores_that_it_gave(old, head):
    model = s2p.load_model(old / head)
    scores = s2p.score_slide(s2p.open_slide(old / "slides" / "003.tif"), model)
    assert scores.logits == pytest.approx(then(old, "logits of 003")[head], abs=1e-3)
    assert (model.card.head, len(model.card.slides), scores.foci) == (head, 32, None)
    assert scores.strangeness is not None
    page = report_training(old / head).read_text(encoding="utf-8")
    assert "slides with necrosis (sensitivity" in page
    assert "and specificity" in page


def test_results_keep_every_verdict_and_dismissal_and_take_more(old):
    assert_as_it_was_shown(old)
    assert_as_it_was_shown(old)  # now from what the first opening put on record
    review = SavedStudy(old / "results").review
    assert review.dismissed(review.results.records["004"]) == {(128, 0, 128)}
    assert {record.lesion for record in review.results.records.values()} == {"necrosis"}
    review.verdicts.add(Verdict(slide="002", verdict="no lesion"))
    sheet = pd.read_csv(review.verdicts.path, dtype=str)
    assert set(sheet["checked by"].dropna()) == {"Q"}
    assert sheet.query("slide == '001'")["verdict"].tolist() == ["unsure", "no lesion"]
    assert sheet.query("slide == '002'")["verdict"].tolist() == ["unsure", "no lesion"]


def test_results_are_exported_and_reported(old):
    names = {path.name for path in s2p.export_results(old / "results", old / "out")}
    assert {"003.masks.geojson", "003.attribution.ome.zarr", "001.tiles.geojson"} < names
    assert "dismissed as artefact" in (old / "out" / "004.tiles.geojson").read_text()
    labels = pd.read_csv(old / "out" / "verdicts-manifest.csv")["label"]
    assert labels.fillna(-1).tolist() == [0, -1, 1, 0]
    page = s2p.report_study(old / "results", leading=1).read_text(encoding="utf-8")
    for part in ("data:image/jpeg", "lesion, marked", "before dismissals", "<td>suspected"):
        assert part in page


def test_scoring_again_is_accepted_and_keeps_the_readers_work(old):
    ranking = s2p.score_study(old / "study.csv", s2p.load_model(old / "mlp"), old / "results")
    assert ranking["score"].tolist() == pytest.approx(
        sorted((slide[2] for slide in then(old, "slides")), reverse=True), abs=1e-4
    )
    assert_as_it_was_shown(old)
    results = SavedStudy(old / "results").results
    assert len(load_explanations(results.explanations(results.records["003"]))) == 1
    (figures,) = json.loads((results.path / "slides/003/slide.json").read_text())["lesions"]
    assert (figures["lesion"], figures["call"]) == ("necrosis", "suspected")


def test_files_of_a_later_release_are_refused_and_left_alone(old):
    change, message = {"format_version": 3}, "format version 3.*Upgrade"
    model, run = s2p.load_model(old / "linear"), old / "results" / "run.json"
    edit(run, lambda _: change)
    edit(old / "mlp" / "model.json", lambda _: change)
    before = run.read_bytes()
    for attempt in (
        lambda: s2p.load_model(old / "mlp"),
        lambda: SavedStudy(old / "results"),
        lambda: s2p.score_study(old / "study.csv", model, old / "results"),
    ):
        with pytest.raises(s2p.Slide2PixelError, match=message):
            attempt()
    assert run.read_bytes() == before
