import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_slide2pixel as s2p
from napari_slide2pixel.files.storage import read_record
from napari_slide2pixel.training.records import TrainingMetrics
from tests import making


def test_info(run, slide_path):
    status, printed = run("info", slide_path)
    assert status == 0
    assert "661 x 391 px" in printed
    assert "0.5 µm" in printed


def test_tiles(run, slide_path, model_folder, tmp_path):
    arguments = ("tiles", slide_path, "-o", tmp_path, "--model", model_folder)
    assert run(*arguments)[0] == 0
    assert pd.read_csv(tmp_path / "tiles.csv").iloc[-1].tolist() == [384, 256, 128]
    with Image.open(tmp_path / "preview.png") as preview:
        assert preview.size == (661, 391)
    assert "--overwrite" in run(*arguments)[1]


def test_score_names_the_slides_that_failed_and_says_so_in_its_status(
    run, slide_path, model_folder, tmp_path
):
    odd = shutil.copy(slide_path, tmp_path / "[bold]é 1.tif")
    (tmp_path / "notes.svs").write_text("no slide")
    status, printed = run(
        "score", odd, tmp_path / "notes.svs", "--model", model_folder, "-o", tmp_path / "out"
    )
    assert status == 3
    for part in ("[bold]é 1", "NOT SCORED", "notes.svs", "necrosis only", "SYNTHETIC"):
        assert part in printed


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("info absent.svs", "absent.svs does not exist"),
        ("info one-class.csv", "not a slide"),
        ("info blank.tif --mpp 1000", "no pixel size"),
        ("tiles no-size.tif -o out", "--mpp"),
        ("tiles blank.tif -o out", "No tissue"),
        ("score blank.tif --model absent -o out", "not a model"),
        ("train one-class.csv -o out", "one class"),
        ("train one-class.csv -o out --hold-out S9", "no study 'S9'"),
        ("train absent.csv -o out", "absent.csv"),
        ("view blank.tif", "no display"),
        ("demo .", "holds other files"),
    ],
)
def test_a_mistake_gets_one_message(run, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    glass = np.full((600, 600, 3), making.GLASS, np.uint8)
    making.write_slide(tmp_path / "blank.tif", glass)
    making.write_slide(tmp_path / "no-size.tif", glass, None)
    (tmp_path / "one-class.csv").write_text("slide,label\nblank.tif,0\nno-size.tif,0\n")
    status, printed = run(*command.split())
    assert status == 1
    assert message in printed
    assert len(printed.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_the_command_line_adds_its_own_remedy_to_the_librarys_message(run, tmp_path):
    (tmp_path / "m.csv").write_text("slide,label\na.tif,sick\nb.tif,well\n")
    assert "--positive LABEL" in run("train", tmp_path / "m.csv", "-o", tmp_path / "model")[1]
    library = Path(s2p.__file__).parent
    sources = [file for file in library.rglob("*.py") if "cli" not in file.parts[-2:]]
    assert [file for file in sources if re.search(r'[" ]--[a-z]', file.read_text("utf-8"))] == []


def test_train_says_what_validation_chose_and_gives_both_rates(run, manifest, cell_model, tmp_path):
    def trained(_manifest, out, add_files, **options):
        add_files(shutil.copytree(cell_model.folder, out))
        return read_record(out / "metrics.json", TrainingMetrics)

    with mock.patch("napari_slide2pixel.runs.train.train_model", trained):
        status, printed = run("train", manifest, "-o", tmp_path / "model")
    page = (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    assert status == 0
    for text in (printed, page):
        assert f"squares of {8 * cell_model.card.pooling.window} µm" in text
        assert re.search(
            r"sensitivity is \d+% \(\d+ of 16\) and specificity \d+% \(\d+ of 24\)", text
        )
        assert "epoch" not in text.partition("base64")[0]
