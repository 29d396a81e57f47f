import tracemalloc
import zipfile

import openpyxl
import pytest
from openpyxl.styles import Font

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.tables import read_table

CLEAN = {2: {"slide": "a.svs", "label": "1"}, 3: {"slide": "b.svs", "label": ""}}


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in (["slide", "label"], ["a.svs", 1], ["b.svs"]):
        book.active.append(row)
    return book


def read_book(tmp_path, book, *edits):
    """Read a workbook after (old, new) replacements in its first sheet's XML."""
    book.save(tmp_path / "saved.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "saved.xlsx") as saved,
        zipfile.ZipFile(tmp_path / "a.xlsx", "w") as edited,
    ):
        for name in saved.namelist():
            data = saved.read(name)
            for old, new in edits if name.endswith("sheet1.xml") else ():
                assert old.encode() in data
                data = data.replace(old.encode(), new.encode())
            edited.writestr(name, data)
    return read_table(tmp_path / "a.xlsx", ["slide"], ["label"])


def read_text(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return read_table(tmp_path / "a.csv", ["slide"], ["label"])


def test_rows_keep_their_numbers_and_short_ones_are_padded(tmp_path):
    assert read_text(tmp_path, "slide,label\na.svs,1\nb.svs") == CLEAN
    assert list(read_text(tmp_path, "Title\n\nslide\n\na.svs\n")) == [5]


def test_thousands_of_empty_columns_are_read(tmp_path):
    text = "slide,label\na.svs,1\nb.svs,\n".replace("\n", "," * 16_382 + "\n")
    assert read_text(tmp_path, text) == CLEAN


@pytest.mark.parametrize(
    ("columns", "rows", "message"), [(16_384, 2, "5,000 columns"), (2000, 2501, "5,000,000 cells")]
)
def test_a_table_past_a_limit_is_refused(tmp_path, columns, rows, message):
    header = ",".join(["slide", *(f"Column{n}" for n in range(1, columns))])
    with pytest.raises(Slide2PixelError, match=message):
        read_text(tmp_path, header + "\na.svs" * rows)


def test_a_far_cell_with_only_a_format_takes_no_memory(tmp_path, book):
    book.active["XFD1048576"].font = Font(bold=True)
    read_book(tmp_path, book)  # imports are not to be counted
    tracemalloc.start()
    try:
        assert read_table(tmp_path / "a.xlsx", ["slide"]) == CLEAN
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20  # a list of its rows is 60 MB
    finally:
        tracemalloc.stop()


def test_a_value_in_the_last_row_is_read_and_one_past_it_is_refused(tmp_path, book):
    book.active["A1048576"] = "z.svs"
    assert read_book(tmp_path, book) == CLEAN | {2**20: {"slide": "z.svs", "label": ""}}
    with pytest.raises(Slide2PixelError, match="over 1,048,576 rows"):
        read_book(tmp_path, book, ("1048576", "1048577"))


def test_a_value_in_a_far_column_is_refused(tmp_path, book):
    book.active["XFD1048576"] = 1
    with pytest.raises(Slide2PixelError, match="over 5,000 columns"):
        read_book(tmp_path, book)


def test_rows_out_of_order_are_not_dropped(tmp_path, book):
    with pytest.raises(Slide2PixelError, match="row 3 stands after row 9"):
        read_book(tmp_path, book, ('<row r="2"', '<row r="9"'))


def test_a_wrong_stated_size_hides_no_row(tmp_path, book):
    assert read_book(tmp_path, book, ('ref="A1:B3"', 'ref="A1:A1"')) == CLEAN


def test_a_merge_down_a_whole_column_adds_no_rows(tmp_path, book):
    merge = '</sheetData><mergeCells><mergeCell ref="B2:B1048576"/></mergeCells>'
    rows = read_book(tmp_path, book, ("</sheetData>", merge))
    assert [row["label"] for row in rows.values()] == ["1", "1"]


def test_a_shared_formula_needs_its_value_and_may_give_empty_text(tmp_path, book):
    def with_cell(cell):
        return read_book(tmp_path, book, ("</row></sheetData>", f"{cell}</row></sheetData>"))

    assert with_cell('<c r="B3" t="str"><f>""</f><v></v></c>') == CLEAN
    assert with_cell('<c r="B3"><f>B2</f><v>1</v></c>')[3]["label"] == "1"
    with pytest.raises(Slide2PixelError, match="formula in cell B3"):
        with_cell('<c r="B3"><f t="shared" si="0"/></c>')


def test_a_hidden_sheet_is_not_the_table(tmp_path, book):
    hidden = book.copy_worksheet(book.active)
    hidden["A2"], hidden.sheet_state = "old.svs", "hidden"
    assert read_book(tmp_path, book) == CLEAN
