"""The time to open a results folder in the Study widget, as the folder grows.

python benchmarks/study.py
"""

import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from qtpy.QtWidgets import QApplication

from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.records import Run, SlideRecord
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.tissue.coverage import Coverage

RUN = Run(model="none", model_sha256="", lesions=("lesion",), caption="", settings={})
GRID = [Tile(512 * (n % 60), 512 * (n // 60), 512) for n in range(3000)]
COVERAGE = Coverage(1, False, np.zeros((1, 1), bool), 16)


def main() -> None:
    viewer = napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("napari-slide2pixel", "Study")
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as folder:
            with ResultsFolder.writing(Path(folder), RUN) as results:
                for n in range(count):
                    row = {"study": f"S{n // 40}", "dose": f"{n % 4} mg/kg"}
                    logits = np.random.default_rng(n).normal(-3, 1, len(GRID))
                    scores = Scores(GRID, logits, np.ones(len(GRID), bool), COVERAGE)
                    record = SlideRecord(
                        name=str(n),
                        path="",
                        status="scored",
                        tiles=len(GRID),
                        columns=row,
                        **scores.figures,
                    )
                    results.save(record, [scores])
            began = time.monotonic()
            widget.show_study(SavedStudy(folder))
            QApplication.processEvents()
            print(f"{count} slides: {time.monotonic() - began:.2f} s")
    viewer.close()


if __name__ == "__main__":
    main()
