import subprocess
import sys

import pytest

import napari_slide2pixel as s2p

BUILD_WIDGETS = """
import napari
from napari_slide2pixel.plugin.tabs.workbench import Workbench
from qtpy.QtWidgets import QApplication
app = QApplication([])
Workbench(napari.components.ViewerModel())
"""


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import napari_slide2pixel.cli.app", ["torch", "qtpy", "pandas"]),
        ("import napari_slide2pixel as s; s.open_slide(sys.argv[1]).pyramid", ["torch", "qtpy"]),
        (BUILD_WIDGETS, ["torch"]),
        ("import napari_slide2pixel.plugin.state.session", ["torch", "qtpy", "napari"]),
    ],
    ids=["command line", "slide", "widgets", "state"],
)
def test_heavy_libraries_load_only_when_needed(slide_path, code, unwanted):
    script = f"import sys\n{code}\nprint([name for name in {unwanted} if name in sys.modules])"
    printed = subprocess.check_output([sys.executable, "-c", script, slide_path], text=True)
    assert printed.strip() == "[]"


def test_every_public_name_exists():
    assert all(callable(getattr(s2p, name)) for name in s2p.__all__)
