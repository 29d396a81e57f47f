"""Take the manual's screenshots of the demo: python scripts/screenshots.py"""

import os
import time
from collections.abc import Callable
from pathlib import Path

os.environ["NAPARI_CONFIG"] = ""  # the default look, whatever the developer's is

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from napari_slide2pixel.demo.run import prepare_demo
from napari_slide2pixel.demo.study import SAMPLE, Demo
from napari_slide2pixel.plugin.contributions.launch import open_viewer
from napari_slide2pixel.progress import no_progress

IMAGES = Path(__file__).absolute().parents[1] / "docs" / "images"


def wait(is_ready: Callable[[], object]) -> None:
    settled = time.monotonic() + 2
    while time.monotonic() < settled:
        QApplication.processEvents()
        time.sleep(0.02)
        settled = settled if is_ready() else time.monotonic() + 2


def main() -> None:
    demo, viewer = Demo.at(None), napari.Viewer()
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
    save("scored", tabs.score, lambda: session.result)
    tabs.score.canvas.navigation.step(1)
    tabs.explain.explain_selected()
    save("explained", tabs.explain, lambda: not tabs.explain.job.is_busy)
    tabs.metrics.open(demo.annotations(SAMPLE))
    save("metrics", tabs.metrics, lambda: tabs.metrics.rows is not None)
    viewer.close()


if __name__ == "__main__":
    main()
