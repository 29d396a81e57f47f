import subprocess
import sys

import pandas as pd
import pytest

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.drafts import atomic, clear_drafts
from napari_slide2pixel.files.storage import write_table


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


def test_what_a_killed_process_left_is_cleared_or_put_back(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "weights").write_text("old")
    killed_in_mid_swap = (
        "import os, sys, pathlib\n"
        "from napari_slide2pixel.files.drafts import atomic\n"
        "rename = pathlib.Path.rename\n"
        "pathlib.Path.rename = lambda *both: (rename(*both), os._exit(9))\n"
        "with atomic(pathlib.Path(sys.argv[1])) as draft: draft.mkdir()"
    )
    subprocess.run([sys.executable, "-c", killed_in_mid_swap, tmp_path / "model"], check=False)
    assert len(list(tmp_path.glob(".*"))) == 2
    with atomic(tmp_path / "other") as draft:
        draft.write_text("at work")
        clear_drafts(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "other"]
    assert (tmp_path / "model" / "weights").read_text() == "old"
