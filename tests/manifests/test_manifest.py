import csv
import os
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.manifests.labels import labels_of
from napari_slide2pixel.manifests.manifest import missing_slides, read_manifest

CLEAN = "slide,label,study,mpp,id\nfoie é.svs,1,S1,0.5,00123\nsub/b.svs,0,S1,,7\nc.svs,,S2,,8\n"


def read(tmp_path, content):
    path = tmp_path / "manifest.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifest(path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("slide,label", " Slide , LABEL").replace("0,S1", "No,s1"),
        CLEAN.replace("foie ", "foie\N{NO-BREAK SPACE}"),
        CLEAN.replace("sub/", "sub\\"),
        "Liver study, 2026\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
    ],
    ids=["clean", "semicolons", "utf-16", "cp1252", "bom", "case", "nbsp", "backslash", "title"],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, content):
    entries = read(tmp_path, content)
    assert [(entry.path, entry.study, entry.mpp, entry.columns["id"]) for entry in entries] == [
        (tmp_path / "foie é.svs", "S1", 0.5, "00123"),
        (tmp_path / "sub" / "b.svs", "S1", None, "7"),
        (tmp_path / "c.svs", "S2", None, "8"),
    ]
    assert labels_of(entries) == [1, 0, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named slide"),
        ("file,label\na.svs,1\n", "header reads: file, label"),
        ("slide,label\n", "lists no slides"),
        ("slide,label,Label\na.svs,1,0\n", "two columns"),
        ("slide,label\na,b.svs,1\n", "Row 2"),
        ('slide,label,note\na.svs,1,"big\nb.svs,0,\n', "Row 2.*never closed"),
        ("slide,label\n,1\n", "no slide in row 2"),
        ("slide,label\na.svs,sick\nb.svs,well\n", "'sick' in row 2.*which one means the lesion"),
        ("slide,label\na.svs,1\nb.svs,0\nc.svs,odd\n", "over two kinds.*'odd' in row 4"),
        ("slide,label\na.svs,1\nb.svs,0\nc.svs,6\n", "over two kinds.*grades from 0 to 5"),
        ("slide,label\na.svs,yes\nb.svs,no\nc.svs,2\n", "over two kinds"),
        ("slide,label\na.svs,1\nb.svs,2\n", "two grades, or codes.*which one means the lesion"),
        ("slide,label,cropped\na.svs,1,partly\n", "'partly' in row 2.*yes or no"),
        ("slide,mpp_x,Pixel size\na.svs,0.5,0.25\n", "different pixel sizes in row 2"),
        ("slide,Pixel size\na.svs,40X\n", "'40X' in row 2"),
        ("slide_id,image\na,b\n", "'slide_id' and 'image'.*could each be the slide"),
        ("slide,label,mpp\na.svs,1,fine\n", "'fine' in row 2"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(Slide2PixelError, match=message):
        labels_of(read(tmp_path, content))


def test_any_other_pair_of_labels_is_read_with_positive(tmp_path):
    entries = read(tmp_path, "slide,label\na.svs,Sick\nb.svs,well\nc.svs,\nd.svs,SICK\n")
    assert labels_of(entries, "sick") == [1, 0, None, 1]
    with pytest.raises(Slide2PixelError, match="No slide has the label 'ill'"):
        labels_of(entries, "ill")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("cell", ["10 µg/kg at 37°C", "µ", "it\N{RIGHT SINGLE QUOTATION MARK}s"])
def test_a_lone_sign_is_not_japanese(tmp_path, cell, encoding):
    (entry,) = read(tmp_path, f"slide,dose\na.svs,{cell}\n".encode(encoding))
    assert entry.columns["dose"] == cell


def test_no_letter_is_lost_in_decoding(tmp_path):
    rows = "slide,study\n" + "".join(f"{n}.svs,S1\n" for n in range(300))
    assert read(tmp_path, f"{rows}a.svs,高用量\n".encode("cp932"))[-1].study == "高用量"
    with pytest.raises(Slide2PixelError, match="cannot be read as a table"):
        read(tmp_path, rows.encode() + b"a.svs,\x81 \n")


def test_merged_cells_count_for_each_row_and_a_formula_needs_its_value(tmp_path):
    book = openpyxl.Workbook()
    for row in (["slide", "label"], ["a.svs", 1], ["b.svs"], ["c.svs"]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "a.xlsx")
    assert labels_of(read_manifest(tmp_path / "a.xlsx")) == [1, 1, None]
    book.active["B4"] = "=B2"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(Slide2PixelError, match="formula in cell B4"):
        read_manifest(tmp_path / "a.xlsx")


def test_a_workbook_reads_as_it_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("Slides")
    for row in (["Liver"], [], ["Slide", "Label", "mpp", "id"], ["a.svs", True, 0.5, 123]):
        sheet.append(row)
    sheet.append(["b.svs", 0.0, None, "007", "a note beside the table"])
    sheet["D4"].number_format = "00000"
    book.save(tmp_path / "a.XLSX")
    entries = read_manifest(tmp_path / "a.XLSX")
    assert [(entry.mpp, entry.columns["id"]) for entry in entries] == [
        (0.5, "00123"),
        (None, "007"),
    ]
    assert labels_of(entries) == [1, 0]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.XLSX")
    with pytest.raises(Slide2PixelError, match="could each be the table"):
        read_manifest(tmp_path / "a.XLSX")


notes = st.text(st.sampled_from(list('aé0 ,;\t|"\n')), max_size=8).map(str.strip)


@given(st.lists(notes, min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_text_in_a_cell_comes_back(tmp_path_factory, cells, separator):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("slide", "note"), *enumerate(cells)])
    assert [entry.columns["note"] for entry in read_manifest(path)] == cells


def test_usual_other_headings_are_understood(tmp_path):
    (tmp_path / "m.csv").write_text(
        "Slide,Study ID,Animal No.,Gender,Dose (mg/kg),Time point\na,S,7,F,3,4 d"
    )
    (entry,) = read_manifest(tmp_path / "m.csv")
    cells = [entry.columns[name] for name in ("animal", "sex", "dose", "timepoint")]
    assert [entry.study, *cells] == ["S", "7", "F", "3", "4 d"]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("MPP (µm/px)", "0.25"),
        ("pixel size", '"0,25"'),
        ("um per pixel", "0.25"),
        ("MicronsPerPixel", "0.25"),
        ("Pixel size [nm]", "250"),
        ("Pixel width (mm)", "0.00025"),
        ("Resolution (µm)", "0.25"),
        ("openslide.mpp-x", "0.25"),
        ("mpp", "0.25 µm"),
        ("mpp", "250nm/px"),
        ("Pixel size (nm)", "0.25 microns per pixel"),
    ],
)
def test_a_pixel_size_is_read_with_its_unit(tmp_path, heading, cell):
    (entry,) = read(tmp_path, f"slide,{heading}\na.svs,{cell}\n")
    assert (entry.mpp, entry.columns["mpp"]) == (0.25, "0.25")


@pytest.mark.parametrize("heading", ["Resolution", "Thickness (µm)", "µm", "pixels per um", "x"])
def test_another_length_is_no_pixel_size(tmp_path, heading):
    assert read(tmp_path, f"slide,{heading}\na.svs,4\n")[0].mpp is None


def test_a_name_with_no_extension_finds_its_slide(tmp_path, monkeypatch):
    files = ["a.tif", "b.1.SVS", "c.ome.tiff", "d.mrxs", "E.ndpi"]
    for name in (*files, "a.geojson", "b.svs", "ab.tif"):
        (tmp_path / name).touch()
    (tmp_path / "d").mkdir()
    listed, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda folder: listed.append(folder) or iterdir(folder))
    entries = read(tmp_path, "slide\na\nb.1\nc\nd\ne\nlost\n")
    assert [entry.path for entry in entries] == [tmp_path / name for name in (*files, "lost")]
    assert listed == [tmp_path]
    (tmp_path / "a.svs").touch()
    with pytest.raises(Slide2PixelError, match=r"'a' in row 2 .* a\.svs or a\.tif"):
        read(tmp_path, "slide\na\n")


@pytest.mark.parametrize("heading", ["slide_id", "Slide Name", "File name", "image_path"])
def test_other_tools_headings_name_the_slide_and_the_animal(tmp_path, heading):
    (entry,) = read(tmp_path, f"Study 1\ncase_id;{heading}\np1;a.svs\n")
    assert (entry.path, entry.columns["animal"]) == (tmp_path / "a.svs", "p1")
    assert entry.manifest == tmp_path / "manifest.csv"


def test_the_file_goes_before_the_slides_id_and_the_animal_before_the_case(tmp_path):
    (entry,) = read(tmp_path, "slide_id,filename,case_id,animal_id\n7,a.svs,p1,r1\n")
    assert (entry.path.name, entry.columns["animal"]) == ("a.svs", "r1")


@pytest.mark.parametrize(
    ("labels", "positive", "expected"),
    [
        (["0", "1", "3", "", "5.0"], None, [0, 1, 1, None, 1]),
        (["Grade 0", "grade 2"], None, [0, 1]),
        (["1", "2", "2.0"], "2", [0, 1, 1]),
        (["0", "2"], "0", [1, 0]),
        (["1", "NA", "no", "#N/A", "n/a", "NaN"], None, [1, None, 0, None, None, None]),
        (["+", "-"], "+", [1, 0]),
        (["necrosis", "None"], "necrosis", [1, 0]),
    ],
)
def test_labels_are_read_as_people_write_them(tmp_path, labels, positive, expected):
    rows = "".join(f"{n}.svs,{label}\n" for n, label in enumerate(labels))
    assert labels_of(read(tmp_path, f"slide,label\n{rows}"), positive) == expected


def test_one_grade_of_several_cannot_be_the_lesion(tmp_path):
    with pytest.raises(Slide2PixelError, match="every grade above 0"):
        labels_of(read(tmp_path, "slide,label\na.svs,0\nb.svs,1\nc.svs,3\n"), "3")


@pytest.mark.parametrize("row_numbers", ['"",', ""], ids=["write.csv", "write.table"])
def test_a_table_from_r_has_row_numbers_and_na(tmp_path, row_numbers):
    first, second = read(
        tmp_path,
        f'{row_numbers}"slide","mpp","annotations","dose","animal","note"\n'
        '"1","a.svs",0.5,"a.xml",3,"r1","x"\n"4","b.svs",NA,NA,NA,NA,NA\n',
    )
    assert (first.path.name, first.mpp, first.annotations.name) == ("a.svs", 0.5, "a.xml")
    assert (second.path.name, second.mpp, second.annotations) == ("b.svs", None, None)
    assert second.columns == {"mpp": "", "annotations": "", "dose": "", "animal": "", "note": "NA"}


@pytest.mark.skipif(os.name == "nt", reason="such a path is absolute there")
@pytest.mark.parametrize("typed", [r"D:\scans\a.tif", "d:/scans/a", r"\\server\scans\a.tif"])
def test_a_windows_path_is_shown_as_typed(tmp_path, typed):
    (entry,) = read(tmp_path, f"slide\n{typed}\n")
    assert missing_slides([entry]) == [f"{typed} does not exist (row 2 of manifest.csv)."]
    with pytest.raises(Slide2PixelError) as refusal:
        entry.open()
    assert str(refusal.value).startswith(f"{typed} does not exist")


@pytest.mark.parametrize("foot", [",Total,7", ",Grand total (n=2),", "TOTAL:,,7", "Total,2,7"])
def test_a_total_is_no_slide(tmp_path, foot):
    entries = read(tmp_path, f"study,slide,label\nS,a.svs,1\nS,total_1,0\n{foot}\n")
    assert [entry.path.name for entry in entries] == ["a.svs", "total_1"]


def test_a_slide_may_be_named_total(tmp_path):
    (tmp_path / "Total.svs").touch()
    assert read(tmp_path, "slide\nTotal\n")[0].path == tmp_path / "Total.svs"


@pytest.mark.parametrize("heading", ["cropped", "QuPath cropped", "Cropped in QuPath?"])
def test_a_manifest_says_whether_qupath_cropped(tmp_path, heading):
    entries = read(
        tmp_path, f"slide,{heading}\na.scn,Yes\nb.scn,FALSE\nc.scn,0\nd.scn,\ne.scn,NA\n"
    )
    assert [entry.cropped for entry in entries] == [True, False, False, None, None]
