"""The scores that a results folder held before an improved model took it over."""

import shutil
from pathlib import Path

from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import REPORT_FILE
from napari_slide2pixel.results.folder import EARLIER_FOLDER, ResultsFolder
from napari_slide2pixel.results.lesions import numbered
from napari_slide2pixel.results.records import WAITING


def earlier_results(results: ResultsFolder) -> list[ResultsFolder]:
    """Return the earlier models' results, the oldest first."""
    return list(map(ResultsFolder, results.earlier))


def set_scores_aside(results: ResultsFolder) -> Path:
    """Copy a whole results folder into `earlier`, and then take its scores and maps away.

    The readers' work stays. After a stop at any point, the same call finishes the job.
    """
    shelf, model = results.path / EARLIER_FOLDER, results.run.model_sha256[:8]
    kept = sorted(shelf.glob("[!.]*"))
    place = shelf / f"{len(kept) + 1:02d}-{model}"
    if kept and kept[-1].name.endswith(model):
        place = kept[-1]
    else:

        def left_out(folder: str, names: list[str]) -> list[str]:
            own = [EARLIER_FOLDER] if Path(folder) == results.path else []
            return [name for name in names if name in own or name.endswith(".lock")]

        with atomic(place) as draft:
            shutil.copytree(results.path, draft, ignore=left_out)
    for record in list(results.records.values()):
        results.drop_explanations(record)
        results.save(record.unscored(WAITING))
    for number in range(len(results.run.lesions)):
        (results.path / numbered(REPORT_FILE, number)).unlink(missing_ok=True)
    return place
