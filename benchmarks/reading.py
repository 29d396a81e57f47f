"""The waits of a reader in a study of 200 slides: for the gallery, and for the next slide.

python benchmarks/reading.py RESULTS

RESULTS is a scored study. Its slides and scores are copied until there are 200.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import napari
from qtpy.QtWidgets import QApplication

from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.slides.slide import open_slide


def enlarge(source: SavedStudy, folder: Path) -> Path:
    records = islice(cycle(source.results.records.values()), 200)
    with ResultsFolder.writing(folder / "results", source.results.run) as results:
        for number, record in enumerate(records):
            original = source.places.open(record).path
            copy = folder / f"{number}{original.suffix}"
            copy.write_bytes(original.read_bytes() + bytes(number + 1))  # so that each counts
            changes = {
                "name": str(number),
                "path": str(copy),
                "content_hash": open_slide(copy).content_hash,
                "columns": {"dose": record.cell("dose")},
            }
            results.save(record.model_copy(update=changes), [source.results.scores(record.name)])
    shutil.copy(source.results.path / "model-card.json", folder / "results")
    return folder / "results"


def seconds(action: Callable[[], object], job: JobBar) -> float:
    began = time.monotonic()
    action()
    while job.is_busy:
        QApplication.processEvents()
        time.sleep(0.005)
    QApplication.processEvents()
    return time.monotonic() - began


def main() -> None:
    viewer = napari.Viewer()
    _, study = viewer.window.add_plugin_dock_widget("napari-slide2pixel", "Study")
    with tempfile.TemporaryDirectory() as folder:
        results = enlarge(SavedStudy(sys.argv[1]), Path(folder))
        opening = seconds(lambda: study.show_study(SavedStudy(results)), study.slides.job)
        gallery = seconds(lambda: study.lists.setCurrentWidget(study.gallery), study.gallery.job)
        study.lists.setCurrentIndex(0)
        steps = [seconds(lambda: study.table.step(1), study.slides.job) for _ in range(15)]
        assert study.slides.view, study.slides.job.message.text()
        print(f"Opening the study: {opening:.2f} s")
        print(f"The gallery's first page, {study.gallery.list.count()} places: {gallery:.2f} s")
        print(f"The next slide: {median(steps):.2f} s, at most {max(steps):.2f} s")
        viewer.close()


if __name__ == "__main__":
    main()
