import pandas as pd
import pytest

from napari_slide2pixel.manifests.labels import labels_of
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.statistics.trend import cohorts_of
from tests import making

FINDINGS = """EXP_ID,GROUP_ID,INDIVIDUAL_ID,ORGAN,FINDING_TYPE,GRADE_TYPE
0040,01,1,Liver,Necrosis,severe
0040,01,1,Liver,Necrosis,slight
0040,01,1,Liver,Single cell necrosis,slight
0040,01,2,Liver,Single cell necrosis,slight
0040,01,3,Liver,Hypertrophy,slight
0040,01,3,Kidney,Necrosis,slight
0040,01,4,Liver,DEAD,P
"""


def write_images(path, animals, encoding="utf-8-sig"):
    rows = [
        (
            *animal,
            "TNF\N{GREEK SMALL LETTER ALPHA}",
            organ,
            f"ftp://host/{organ}/{organ[0]}{n}.svs",
            10,
            "mg/kg",
        )
        for n, animal in enumerate(animals)
        for organ in ("Liver", "Kidney")
    ]
    columns = "EXP_ID GROUP_ID INDIVIDUAL_ID COMPOUND_NAME ORGAN FILE_LOCATION DOSE DOSE_UNIT"
    pd.DataFrame(rows, columns=columns.split()).to_csv(path, index=False, encoding=encoding)
    return path


@pytest.fixture
def build(run, tmp_path):
    (tmp_path / "findings.csv").write_text(FINDINGS)
    images = write_images(tmp_path / "images.csv", [(40, 1, n) for n in range(1, 6)])
    tables = (images, tmp_path / "findings.csv")
    return lambda *options: run("tggates", *tables, "-o", tmp_path / "out.csv", *options)


def test_only_the_named_finding_in_the_organ_is_positive(build, tmp_path):
    assert build("--finding", "necrosis")[0] == 0
    entries = read_manifest(tmp_path / "out.csv")
    assert labels_of(entries) == [1, None, 0, None, 0]
    first = entries[0]
    assert (first.path, first.study) == (tmp_path / "L0.svs", "TNF\N{GREEK SMALL LETTER ALPHA}")
    assert (first.columns["grade"], first.columns["dose"]) == ("severe", "10 mg/kg")


def test_a_stray_full_stop_or_an_na_makes_no_slide_healthy(build, tmp_path):
    (tmp_path / "findings.csv").write_text(
        FINDINGS.replace("Liver", "Liver.").replace("DEAD", "NA")
    )
    build("--finding", "Necrosis")
    assert labels_of(read_manifest(tmp_path / "out.csv")) == [1, None, 0, None, 0]


def test_slides_are_found_in_their_folder(build, tmp_path):
    (tmp_path / "slides" / "4 day").mkdir(parents=True)
    (tmp_path / "slides" / "4 day" / "L2.SVS").touch()
    assert "4 slides were not found" in build("--finding", "Necrosis", "--slides", tmp_path)[1]
    assert [entry.path.exists() for entry in read_manifest(tmp_path / "out.csv")] == [True]


def test_a_wrong_name_lists_the_right_ones(build):
    assert "It has: Necrosis; Single cell necrosis." in build("--finding", "cell necrosis")[1]
    assert "It has: Kidney; Liver." in build("--finding", "Necrosis", "--organ", "Lung")[1]


def test_a_table_saved_again_in_western_excel_keeps_its_micro_sign(build, tmp_path):
    images = tmp_path / "images.csv"
    text = images.read_text("utf-8-sig").replace("mg/kg", "µg/kg")
    images.write_text(text, "cp1252", errors="replace")
    assert build("--finding", "Necrosis")[0] == 0
    assert {entry.columns["dose"] for entry in read_manifest(tmp_path / "out.csv")} == {"10 µg/kg"}


def test_a_greek_letter_in_shift_jis_is_read(build, tmp_path):
    write_images(tmp_path / "images.csv", [(40, 1, n) for n in range(1, 6)], "cp932")
    build("--finding", "Necrosis")
    entries = read_manifest(tmp_path / "out.csv")
    assert labels_of(entries) == [1, None, 0, None, 0]
    assert {entry.study for entry in entries} == {"TNF\N{GREEK SMALL LETTER ALPHA}"}


def test_two_experiments_of_a_compound_are_one_study_and_two_cohorts(build, tmp_path):
    write_images(tmp_path / "images.csv", [(40, 1, 1), (40, 2, 1), (41, 1, 1)])
    build("--finding", "Necrosis")
    entries = read_manifest(tmp_path / "out.csv")
    assert len({entry.study for entry in entries}) == 1
    cohorts = cohorts_of(SlideRecord(name=e.path.stem, path="", columns=e.columns) for e in entries)
    assert [[record.name for record in each.records] for each in cohorts] == [["L0", "L1"], ["L2"]]


@making.needs_shared
def test_the_real_table_has_613_animals_with_liver_necrosis(run, tmp_path):
    findings = making.SHARED / "tables" / "open_tggates_pathology.csv"
    animals = pd.read_csv(findings, encoding="cp932").iloc[:, 1:4].drop_duplicates()
    images = write_images(tmp_path / "images.csv", animals.to_numpy(), "cp932")
    _, printed = run("tggates", images, findings, "--finding", "Necrosis", "-o", tmp_path / "m.csv")
    assert "613 slides with Necrosis" in printed


def test_each_of_several_findings_has_its_own_labels(build, tmp_path):
    assert build("--finding", "necrosis", "--finding", "hypertrophy")[0] == 0
    entries = read_manifest(tmp_path / "out.csv")
    assert labels_of(entries, None, "Necrosis") == [1, None, 0, None, 0]
    assert labels_of(entries, None, "Hypertrophy") == [0, 0, 1, None, 0]
    assert entries[0].columns["Necrosis grade"] == "severe"
