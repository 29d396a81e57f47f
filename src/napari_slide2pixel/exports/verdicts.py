"""A reader's verdicts as an incidence table, and as a manifest for the next training."""

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import write_table
from napari_slide2pixel.results.places import Places, annotations_beside
from napari_slide2pixel.review.incidence import incidence_table
from napari_slide2pixel.review.verdicts import Review

VERDICT_TABLES = ("incidence.csv", "verdicts-manifest.csv")
_LABELS = {"lesion": "1", "no lesion": "0"}


def export_verdicts(review: Review, places: Places, incidence: Path, manifest: Path) -> None:
    write_table(incidence, incidence_table(review))
    write_table(manifest, training_manifest(review, places))


def training_manifest(review: Review, places: Places) -> pd.DataFrame:
    """Label the slides by their verdicts alone. Unsure, unread and rescanned ones get none."""
    rows = []
    for slide in sorted(review.slides(), key=lambda slide: slide.record.name):
        record, verdict = slide.record, slide.verdict
        if not (record.path and record.is_counted):
            continue
        path, label = Path(record.path), _LABELS.get(verdict.verdict, "") if verdict else ""
        if not os.path.exists(path):  # noqa: PTH110, of any system
            with suppress(Slide2PixelError):
                path = places.open(record).path
        own = {
            "slide": str(path),
            "label": "" if slide.is_outdated else label,
            "grade": verdict.grade if verdict else "",
            "annotations": str(annotations_beside(path, record) or ""),
            "mpp": repr(record.mpp) if record.mpp else record.cell("mpp"),
        }
        if (cropped := review.results.is_cropped(record)) is not None:
            own["cropped"] = "yes" if cropped else "no"
        rows.append(own | {k: v for k, v in record.columns.items() if k.casefold() not in own})
    return pd.DataFrame(rows)
