"""The time to open a results folder in the Study widget, as the folder grows.

python benchmarks/study.py
"""

import tempfile
import time
from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication

from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.records import Run, SlideRecord
from napari_slide2pixel.study.saved import SavedStudy

RUN = Run(model="none", model_sha256="", lesion="lesion", caption="", settings={})


def main() -> None:
    viewer = napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("napari-slide2pixel", "Study")
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as folder:
            with ResultsFolder.writing(Path(folder), RUN) as results:
                for n in range(count):
                    row = {"study": f"S{n // 40}", "dose": f"{n % 4} mg/kg"}
                    results.save(
                        SlideRecord(name=str(n), path="", status="scored", logit=n % 7, columns=row)
                    )
            began = time.monotonic()
            widget.show_study(SavedStudy(folder))
            QApplication.processEvents()
            print(f"{count} slides: {time.monotonic() - began:.2f} s")
    viewer.close()


if __name__ == "__main__":
    main()
