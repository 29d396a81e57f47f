"""The manual's examples, run on small stand-ins for the files that they name."""

import functools
import re
import shlex
import shutil
from pathlib import Path

import pytest
import timm
import typer

import napari_slide2pixel as s2p
from napari_slide2pixel.cli.app import app
from napari_slide2pixel.runs import train, train_segmenter
from tests import making

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if (blocks := re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
}
ONLY_PARSED = {"view", "demo", "tggates", "--scheduler"}
"""These need a window, an archive or a cluster, and have tests of their own."""


@pytest.fixture
def desk(tmp_path, monkeypatch, manifest):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(manifest.parent, tmp_path, dirs_exist_ok=True)
    making.write_svs(tmp_path / "12345.svs", making.unseen_pixels())
    making.write_geojson(tmp_path / "12345.geojson", (making.FOCUS, "Necrosis"))
    making.write_slide(tmp_path / "new-study" / "1.tif", making.liver(256, 128))
    Path("new-study.csv").write_text("slide,dose,annotations\n12345.svs,High,12345.geojson\n")
    making.write_zoo_model(tmp_path / "zoo-model", timm.create_model("resnet18", num_classes=3))
    for module, name, quick in (
        (train, "train_model", {"head": "linear"}),
        (train_segmenter, "train_segmenter", {"epochs": 1}),
    ):
        real = functools.partial(getattr(module, name), tile_size=making.TILE)
        monkeypatch.setattr(
            module, name, lambda *a, real=real, quick=quick, **k: real(*a, **k | quick)
        )


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, desk, run, model_folder):
    if not any("-o necrosis-model" in code for _, code in EXAMPLES[page]):
        shutil.copytree(model_folder, "necrosis-model")
    for language, code in EXAMPLES[page]:
        if language == "python":
            exec(code, {})
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, command, *arguments = shlex.split(line, comments=True)
            if program == "slide2pixel" and ONLY_PARSED & {command, *arguments}:
                typer.main.get_command(app).commands[command].make_context(command, arguments)
            elif program == "slide2pixel":
                status, printed = run(command, *arguments)
                assert status == 0, printed


def test_the_reference_names_every_command_and_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = [*s2p.__all__, *typer.main.get_command(app).commands]
    assert [name for name in names if name not in reference] == []
