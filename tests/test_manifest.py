import csv

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.manifest import labels_of, read_manifest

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
        CLEAN.replace("sub/", "sub\\"),
        "Liver study, 2026\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
    ],
    ids=["clean", "semicolons", "utf-16", "cp1252", "bom", "case", "backslash", "title"],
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
        ("slide,label\na.svs,sick\nb.svs,well\n", "'sick' in row 2.*--positive"),
        ("slide,label\na.svs,1\nb.svs,0\nc.svs,NA\n", "over two kinds.*'NA' in row 4"),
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
