"""The manual: its examples run on small stand-ins, and its references are complete."""

import functools
import inspect
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import griffe
import pytest
import timm
import typer

import napari_slide2pixel as s2p
from napari_slide2pixel.cli.app import app
from napari_slide2pixel.runs import compare, train, train_segmenter
from tests import making

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if (blocks := re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
}
ONLY_PARSED = {"view", "demo", "tggates", "--scheduler", "--corrections", "UNI", "steatosis"}
"""These need a window, an archive, a cluster, a reader or other data. Each has its own tests."""
API = [
    pkgutil.resolve_name(name)
    for name in re.findall(r"^::: (\S+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
]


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
        (train, "train_model", {"head": "linear", "encoder": making.SMALL_ENCODER}),
        (compare, "compare_study", {"encoder": making.SMALL_ENCODER}),
        (train_segmenter, "train_segmenter", {"epochs": 1}),
    ):
        real, quick = getattr(module, name), quick | {"tile_size": making.TILE}
        monkeypatch.setattr(
            module, name, lambda *a, real=real, quick=quick, **k: real(*a, **k | quick)
        )


@pytest.mark.filterwarnings("ignore:.*torch.jit")  # deprecated, but WSInfer reads TorchScript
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


def entries_under(heading):
    """Return the name that starts each table row in one section of the reference."""
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    section = reference.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"^\| `([\w-]+)", section, re.M))


def test_each_command_has_its_own_row_in_the_reference():
    assert entries_under("Commands") == set(typer.main.get_command(app).commands)


def test_each_public_name_has_its_own_row_in_the_reference():
    assert entries_under("Python") == set(s2p.__all__)


def test_each_public_name_is_in_the_api_reference():
    assert [name for name in s2p.__all__ if getattr(s2p, name) not in API] == []


def documented(thing, kind):
    """Return the names that a docstring describes in its sections of one kind."""
    sections = griffe.Docstring(inspect.getdoc(thing) or "").parse("google", warnings=False)
    items = [item for section in sections if section.kind.value == kind for item in section.value]
    return [item.name for item in items if item.description]


def our_members(cls):
    """Return the public methods and properties that this package gives a class."""
    kinds = (property, functools.cached_property)
    return [
        member
        for base in cls.__mro__
        if base.__module__.startswith(s2p.__name__)
        for name, member in vars(base).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, kinds))
    ]


@pytest.mark.parametrize("thing", API, ids=lambda thing: thing.__name__)
def test_public_docstrings_describe_each_parameter_and_field(thing):
    members = our_members(thing) if inspect.isclass(thing) else []
    assert [each for each in (thing, *members) if not each.__doc__] == []
    called = [each for each in members if inspect.isfunction(each)]
    if thing.__name__ in s2p.__all__:  # users get the other classes from functions
        called.append(thing)
    for each in called:
        parameters = [name for name in inspect.signature(each).parameters if name != "self"]
        assert documented(each, "parameters") == parameters, each
    if inspect.isclass(thing):
        fields = {name for name in inspect.get_annotations(thing) if not name.startswith("_")}
        assert fields <= set(documented(thing, "attributes"))
