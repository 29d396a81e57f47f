from pathlib import Path

import pandas as pd
import pytest
import timm

import napari_slide2pixel as s2p
from napari_slide2pixel.exports.verdicts import training_manifest
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.incidence import incidence_table
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.review.verdicts import Review
from napari_slide2pixel.runs.saved import SavedStudy
from tests import fabricated, making


@pytest.fixture
def results(tmp_path):
    return fabricated.write_study(tmp_path)


def reopened(results):
    return Review(ResultsFolder(results))


def verdicts(results):
    return {s.record.name: str(s.verdict) for s in reopened(results).slides() if s.verdict}


def test_the_last_verdict_counts_and_survives_scoring_again(tmp_path):
    making.write_zoo_model(tmp_path / "untrained", timm.create_model("resnet18", num_classes=3))
    model, results = (
        s2p.load_model(tmp_path / "untrained", class_name="Tumor"),
        tmp_path / "results",
    )
    slide = making.write_slide(tmp_path / "00006.tif", making.liver(175, 175))
    s2p.score_study(slide, model, results)
    review = reopened(results)
    review.verdicts.add(Verdict(slide="00006", verdict="unsure"))
    review.verdicts.add(Verdict(slide="00006", verdict="lesion", grade="mild", note="=1+1"))
    table = (results / "verdicts.csv").read_bytes()
    s2p.score_study(slide, model, results, exact=True)
    assert (results / "verdicts.csv").read_bytes() == table
    assert b",'=1+1," in table
    assert verdicts(results) == {"00006": "lesion, mild"}
    assert reopened(results).verdicts.entries[-1].note == "=1+1"


def test_a_verdict_is_saved_while_a_spreadsheet_holds_the_table(results, monkeypatch):
    review, replace = reopened(results), Path.replace

    def refuse(draft, target):
        if target.name == "verdicts.csv":
            raise PermissionError(13, "in use")
        return replace(draft, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        review.verdicts.add(Verdict(slide="00001", verdict="no lesion"))
    assert "open in another program" in review.fault
    assert verdicts(results) == {"00001": "no lesion"}
    review.verdicts.add(Verdict(slide="00002", verdict="unsure"))
    assert len(pd.read_csv(results / "verdicts.csv")) == 2


def test_what_a_spreadsheet_saves_loses_nothing(results):
    review, path = reopened(results), results / "verdicts.csv"
    for name, judgement in (("00001", "unsure"), ("00001", "lesion"), ("00002", "unsure")):
        review.verdicts.add(Verdict(slide=name, verdict=judgement))
    sheet = pd.read_csv(path)[::-1].assign(mine="é")  # sorted, and 00001 has become 1
    sheet.loc[2, "verdict"] = "No Lesion"
    review.verdicts.add(Verdict(slide="00003", verdict="lesion"))
    sheet.to_csv(path, sep=";", index=False, encoding="cp1252")
    review.verdicts.add(Verdict(slide="00004", verdict="unsure"))
    expected = {"00001": "lesion", "00002": "no lesion", "00003": "lesion", "00004": "unsure"}
    assert verdicts(results) == expected
    assert pd.read_csv(path)["mine"].count() == 3


def test_a_table_that_is_not_understood_is_left_alone(results):
    (results / "verdicts.csv").write_text(typed := "slide,verdict\n00001,perhaps\n")
    review = reopened(results)
    review.verdicts.add(Verdict(slide="00002", verdict="lesion"))
    assert "verdict in row 2" in review.fault
    assert (results / "verdicts.csv").read_text() == typed
    assert verdicts(results) == {"00002": "lesion"}
    with pytest.warns(UserWarning, match="row 2"):
        s2p.export_results(results, results / "out")


def test_a_dismissed_tile_lowers_the_slide_and_the_models_score_is_kept(results):
    review = reopened(results)
    top = review.slides()[0].record
    scores = review.results.scores(top.name)
    review.dismiss(top.name, scores.top(1)[0], "R")
    (after,) = (s for s in reopened(results).slides() if s.record.name == top.name)
    assert after.rank > 1
    assert (after.model_score, after.record.logit) == (top.score, sorted(scores.logits)[-2])
    (row,) = pd.read_csv(results / "dismissals.csv").itertuples()
    assert (row.model_score, row.new_score) == pytest.approx((top.score, after.record.score))
    assert not review.dismissed(top.model_copy(update={"content_hash": "a new scan"}))
    review.dismiss(top.name, scores.top(1)[0], "R", dismissed=False)
    assert reopened(results).slides()[0].record == top


def test_incidence_counts_each_animal_by_its_worst_slide(results):
    review = reopened(results)
    for name, animal in {"00007": "a", "00008": "a", "00009": "b"}.items():
        record = review.results.records[name]
        review.results.save(
            record.model_copy(update={"columns": record.columns | {"animal": animal}})
        )
    review.verdicts.add(Verdict(slide="00007", verdict="lesion", grade="marked"))
    review.verdicts.add(Verdict(slide="00008", verdict="lesion", grade="mild"))
    high = incidence_table(review).set_index(["study", "dose"]).loc["S0", "High"]
    assert high[["total", "lesion", "not read", "grade marked", "grade mild"]].tolist() == [
        2,
        1,
        1,
        1,
        0,
    ]


def test_a_note_leaves_another_readers_verdict_and_note_alone(results):
    review = reopened(results)
    review.verdicts.add(Verdict(slide="00001", verdict="lesion", note="zone 3", reader="A"))
    review.verdicts.add(Verdict(slide="00001", verdict="", note="a fold?", reader="B"))
    (slide,) = (s for s in review.slides() if s.verdict)
    assert (slide.verdict.reader, slide.note) == ("A", "zone 3; a fold?")
    assert not any(s.verdict for s in review.slides("B"))


def test_a_typed_row_counts_wherever_it_stands_until_a_later_verdict(results):
    review, path = reopened(results), results / "verdicts.csv"
    review.verdicts.add(Verdict(slide="00001", verdict="unsure"))
    header, row = path.read_text().splitlines()
    path.write_text(typed := f"{header}\n00001,Lesion.\n{row}\n")
    assert verdicts(results) == {"00001": "lesion"}
    review.verdicts.add(Verdict(slide="00001", verdict="no lesion"))
    path.write_text(typed)
    assert verdicts(results) == {"00001": "no lesion"}


def test_a_verdict_on_an_earlier_scan_is_marked_and_labels_nothing(results):
    study = SavedStudy(results)
    study.review.verdicts.add(Verdict(slide="00001", verdict="lesion", content_hash="another"))
    assert [s.verdict_text for s in study.review.slides() if s.verdict] == [
        "lesion, ON AN EARLIER SCAN"
    ]
    assert not training_manifest(study.review, study.places)["label"].any()
