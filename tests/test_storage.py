import pandas as pd
import pytest

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.storage import atomic, write_table


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def write_half(path):
        with atomic(path) as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(Slide2PixelError, match="No space left"):
        write_half(tmp_path / "a.txt")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_text_is_no_formula_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "a.csv", pd.DataFrame({"=h": ["=1+1", "@x", "-2.5", "é"], "n": -1}))
    lines = (tmp_path / "a.csv").read_text("utf-8-sig").split()
    assert lines == ["'=h,n", "'=1+1,-1", "'@x,-1", "-2.5,-1", "é,-1"]
