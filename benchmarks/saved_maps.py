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
from qtpy.QtWidgets import QApplication

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.runtimes.engine import give_memory_back
from napari_slide2pixel.explaining.store import save_explanation, stored_files
from napari_slide2pixel.plugin.tabs.study.widget import StudyWidget
from napari_slide2pixel.runs.saved import SavedStudy

COUNT = 500


def opened(viewer: napari.Viewer, widget: StudyWidget, results: Path) -> tuple[float, int]:
    widget.show_study(SavedStudy(results))
    viewer.screenshot(flash=False)
    began = time.monotonic()
    widget.open_leading_slide()
    while widget.slides.job.is_busy:
        QApplication.processEvents()
        time.sleep(0.005)
    viewer.screenshot(flash=False)
    seconds = time.monotonic() - began
    give_memory_back()  # or the slide that was open before would count too
    return seconds, psutil.Process().memory_info().rss >> 20


def main(slide_path: Path, model_folder: Path) -> None:
    slide, model = s2p.open_slide(slide_path), s2p.load_model(model_folder)
    with tempfile.TemporaryDirectory() as folder:
        s2p.score_study(slide_path, model, results := Path(folder))
        viewer = napari.Viewer()
        viewer.window.add_dock_widget(widget := StudyWidget(viewer))
        *_, (without, _) = (opened(viewer, widget, results) for _ in range(2))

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
            seconds, memory = opened(viewer, widget, results)
            print(f"{kind}: {seconds:.2f} s ({without:.2f} s with none), {memory - before} MB more")
        viewer.close()


if __name__ == "__main__":
    typer.run(main)
