"""Take the manual's screenshots of the demo: python scripts/screenshots.py [DEMO_FOLDER]"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

os.environ["NAPARI_CONFIG"] = ""  # the default look, whatever the developer's is

import napari
import shapely
from PIL import Image
from qtpy.QtWidgets import QApplication

from napari_slide2pixel.demo.run import prepare_demo
from napari_slide2pixel.demo.study import SAMPLE, Demo
from napari_slide2pixel.plugin.contributions.launch import open_viewer
from napari_slide2pixel.progress import no_progress
from napari_slide2pixel.results.foci import Focus

IMAGES = Path(__file__).absolute().parents[1] / "docs" / "images"


def wait(is_ready: Callable[[], object]) -> None:
    settled = time.monotonic() + 2
    while time.monotonic() < settled:
        QApplication.processEvents()
        time.sleep(0.02)
        settled = settled if is_ready() else time.monotonic() + 2


def main() -> None:
    demo, viewer = Demo.at(Path(sys.argv[1]) if sys.argv[1:] else None), napari.Viewer()
    prepare_demo(demo, no_progress)
    viewer.window.resize(1366, 768)
    tabs = open_viewer(demo.results, make_viewer=lambda: viewer)
    session = tabs.score.session

    def save(name: str, tab: object, is_ready: Callable[[], object] = lambda: True) -> None:
        tabs.setCurrentWidget(tab)
        tabs.score.model.edit.value = "model"  # not this computer's path
        wait(is_ready)
        picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
        picture.convert("RGB").save(IMAGES / f"{name}.jpg", quality=85)

    tabs.study.pages.setCurrentWidget(tabs.study.doses)
    save("study", tabs.study, lambda: session.result)
    os.chdir(demo.folder)
    tabs.train.show_model(Path("model"))
    save("train", tabs.train)

    viewer.layers.clear()
    tabs.score.open(demo.slide(SAMPLE))
    wait(lambda: session.current)
    tabs.score.tissue.preview()
    save("tissue", tabs.score, tabs.score.tissue.summary.text)
    tabs.score.score()
    wait(lambda: session.result)
    state, result = session.current, session.result
    assert state
    assert result
    state.select(None)
    save("scored", tabs.score)

    def share_in_its_tile(focus: Focus) -> float:
        x, y, size = focus.peak_tile
        return (focus.outline & shapely.box(x, y, x + size, y + size)).area / focus.outline.area

    tabs.score.canvas.navigation.fly_to_focus(max(result.foci, key=share_in_its_tile))
    tabs.explain.explain_selected()
    save("explained", tabs.explain, lambda: not tabs.explain.job.is_busy)
    tabs.metrics.open(demo.annotations(SAMPLE))
    save("metrics", tabs.metrics, lambda: tabs.metrics.rows is not None)
    viewer.close()


if __name__ == "__main__":
    main()
