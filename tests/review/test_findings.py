"""Several readers and findings, and the tables and tests that follow from them."""

import openpyxl
import pandas as pd
import pytest

import napari_slide2pixel as s2p
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.incidence import incidences
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.review.verdicts import Review
from tests import fabricated

AFFECTED = {7: "minimal", 9: "mild", 10: "marked", 11: "mild"}


@pytest.fixture
def review(tmp_path):
    return Review(ResultsFolder(fabricated.write_twelve(tmp_path)))


def say(review, reader, slide, verdict, grade="", **more):
    review.verdicts.add(
        Verdict(slide=f"{slide:02d}", reader=reader, verdict=verdict, grade=grade, **more)
    )


def read_all(review, reader="Ann", slides=range(12)):
    for n in slides:
        say(review, reader, n, "lesion" if n in AFFECTED else "no lesion", AFFECTED.get(n, ""))


def slide(review, number):
    return next(each for each in review.slides() if each.record.name == f"{number:02d}")


def test_a_peer_replaces_nobody_until_a_verdict_is_agreed(review):
    say(review, "Ann", 7, "lesion", "mild")
    say(review, "Bo", 7, "no lesion")
    say(review, "ann", 7, "lesion", "minimal")
    assert slide(review, 7).verdict_text == "lesion, minimal, disputed"
    assert str(slide(review, 7).opinions_on()) == "lesion, minimal (ann); no lesion (Bo)"
    say(review, "Bo", 7, "no lesion", agreed=True)
    assert slide(review, 7).verdict_text == "no lesion"
    say(review, "Cy", 7, "unsure")
    assert slide(review, 7).verdict_text == "no lesion, disputed"


def test_a_typed_correction_keeps_its_readers_place(review):
    say(review, "Ann", 7, "lesion", "mild")
    say(review, "Bo", 7, "no lesion")
    review.verdicts.path.write_text(review.verdicts.path.read_text().replace("mild", "severe"))
    review.refresh()
    assert slide(review, 7).verdict_text == "lesion, severe, disputed"


def test_findings_are_counted_apart_and_a_peers_extra_one_is_a_disagreement(review):
    read_all(review)
    for n, term in ((8, "Vacuolation"), (9, "vacuolation ")):
        say(review, "Ann", n, "lesion", "moderate", lesion=term)
    say(review, "Bo", 0, "lesion", lesion="vacuolation")
    necrosis, vacuolation = incidences(review.slides())
    assert necrosis.table().loc["Affected"].tolist() == [0, 1, 3]
    assert vacuolation.table().loc[["Examined", "moderate"]].to_numpy().tolist() == [
        [4, 4, 4],
        [0, 0, 2],
    ]
    assert [each.record.name for each in review.slides() if each.is_disputed] == ["00"]


def test_the_exports_and_the_report_have_the_readers_tests_first(review, tmp_path):
    read_all(review)
    say(review, "=Bo", 7, "no lesion")
    s2p.export_results(review.results.path, tmp_path / "out")
    tests = pd.read_csv(tmp_path / "out" / "statistics.csv")
    assert tests["measure"].unique().tolist() == ["incidence", "severity", "area"]
    assert tests["test"][:3].tolist() == ["trend", "Low", "High"]
    assert tests["p_value"][:3].tolist() == pytest.approx([17 / 495, 1 / 2, 4 / 56])
    assert (tests["source"][0], tests["sex"][0], tests["organ"][0]) == ("Ann", "male", "liver")

    workbook = openpyxl.load_workbook(tmp_path / "out" / "tables.xlsx")
    assert ("Affected", 0, 1, 3) in list(workbook["Incidence"].values)
    assert [cell.data_type for cell in workbook["Readers"]["A"] if cell.value == "=Bo"] == ["s"]
    page = s2p.report_study(review.results.path, leading=1).read_text(encoding="utf-8")
    assert page.index("Incidence rises with dose: p = 0.034") < page.index("Lesion area")
    assert "lesion, minimal (Ann); no lesion (=Bo)" in page


def test_too_few_verdicts_give_no_test(review):
    read_all(review, slides=[0, 1, 4, 8, 9, 10, 11])
    (found,) = incidences(review.slides())
    assert (found.tests, found.summary()[:25]) == ({}, "No test: too few verdicts")
