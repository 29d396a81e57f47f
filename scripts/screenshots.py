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
from napari_slide2pixel.demo.study import Demo
from napari_slide2pixel.plugin.launch import open_viewer
from napari_slide2pixel.progress import no_progress

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def main() -> None:
    demo, viewer = Demo.at(None), napari.Viewer()
    prepare_demo(demo, no_progress)
    viewer.window.resize(1366, 768)
    tabs = open_viewer(demo.results, make_viewer=lambda: viewer)
    tabs.score.model_edit.line_edit.value = "model"  # not this computer's path

    def save(name: str, is_ready: Callable[[], object]) -> None:
        settled = time.monotonic() + 2
        while time.monotonic() < settled:
            QApplication.processEvents()
            time.sleep(0.02)
            settled = settled if is_ready() else time.monotonic() + 2
        picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
        picture.convert("RGB").save(IMAGES / f"{name}.jpg", quality=88)

    IMAGES.mkdir(exist_ok=True)
    tabs.setCurrentWidget(tabs.metrics)
    save("explained", lambda: tabs.metrics.rows is not None)
    tabs.setCurrentWidget(tabs.score)
    viewer.fit_to_view()
    save("scored", lambda: True)
    tabs.score.model_edit.line_edit.value = ""
    tabs.score.session.set_result(tabs.score.session.views[0], None)
    tabs.score.tissue.preview()
    save("tissue", tabs.score.tissue.summary.text)
    viewer.close()


if __name__ == "__main__":
    main()
