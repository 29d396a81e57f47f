"""Time and memory to open a study's slide that has 500 saved explanations, beside one with none.

python benchmarks/saved_maps.py SLIDE MODEL
"""

import dataclasses
import tempfile
import time
from pathlib import Path

import napari
import psutil
import typer
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.runtimes.engine import give_memory_back
from napari_slide2pixel.explaining.store import save_explanation, stored_files
from napari_slide2pixel.plugin.tabs.study.widget import StudyWidget
from napari_slide2pixel.runs.saved import SavedStudy

COUNT = 500


def opened(viewer: napari.Viewer, widget: StudyWidget, results: Path) -> tuple[float, float, int]:
    """Return the seconds to open the slide and then to go to its first focus, and the memory."""
    widget.show_study(SavedStudy(results))
    QApplication.processEvents()  # or closing the slide of before would count too
    viewer.screenshot(flash=False)
    began = time.monotonic()
    widget.open_leading_slide()
    while widget.slides.job.is_busy:
        time.sleep(0.005)
        QApplication.processEvents()
    viewer.screenshot(flash=False)
    shown = time.monotonic()
    widget.next_tile()
    viewer.screenshot(flash=False)
    seconds = shown - began, time.monotonic() - shown
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    give_memory_back()  # or the slide that was open before would count too
    return *seconds, psutil.Process().memory_info().rss >> 20


def main(slide_path: Path, model_folder: Path) -> None:
    slide, model = s2p.open_slide(slide_path), s2p.load_model(model_folder)
    with tempfile.TemporaryDirectory() as folder:
        s2p.score_study(slide_path, model, results := Path(folder))
        viewer = napari.Viewer()
        viewer.window.add_dock_widget(widget := StudyWidget(viewer))
        *_, (*without, _) = (opened(viewer, widget, results) for _ in range(2))
        print("none: {:.2f} s, and {:.2f} s to the first focus".format(*without))

        saved = SavedStudy(results).results
        (record,) = saved.records.values()
        tiles, store = saved.scores(record.name).top(COUNT), saved.explanations(record)
        one = s2p.explain_tile(slide, model, *tiles[0][:2])
        for tile in tiles:
            save_explanation(store, dataclasses.replace(one, tile=tile))
        print(f"{len(tiles)} explanations of {stored_files(store)[0].stat().st_size / 1e6:.2f} MB")
        give_memory_back()
        before = psutil.Process().memory_info().rss >> 20
        for kind in ("cells", "abs"):
            widget.session.set_kind(kind)
            seconds, then, memory = opened(viewer, widget, results)
            print(f"{kind}: {seconds:.2f} s, and {then:.2f} s; {memory - before} MB more")
        viewer.close()


if __name__ == "__main__":
    typer.run(main)
