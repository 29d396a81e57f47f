"""A reader's verdicts as an incidence table, and as a manifest for the next training."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.results.places import Places, annotations_beside
from napari_slide2pixel.results.review import GRADES, Review, Verdict
from napari_slide2pixel.results.trend import cohorts_of
from napari_slide2pixel.storage import write_table

VERDICT_TABLES = ("incidence.csv", "verdicts-manifest.csv")
_LABELS = {"lesion": "1", "no lesion": "0"}


def export_verdicts(review: Review, places: Places, incidence: Path, manifest: Path) -> None:
    write_table(incidence, incidence_table(review))
    write_table(manifest, training_manifest(review, places))


def incidence_table(review: Review) -> pd.DataFrame:
    """Count animals, or slides where none are named, by their worst verdict in each dose group."""
    slides = review.slides()
    verdicts = {slide.record.name: slide.verdict for slide in slides}
    given = {verdict.grade for verdict in verdicts.values() if verdict}
    grades = [*GRADES, *sorted(given - {*GRADES, ""})]
    rows = []
    for cohort in cohorts_of(slide.record for slide in slides):
        for dose, units in cohort.groups.items():
            worst = [max((verdicts[r.name] for r in unit), key=_severity) for unit in units]
            findings = Counter(verdict.verdict if verdict else "not read" for verdict in worst)
            graded = Counter(v.grade for v in worst if v and v.verdict == "lesion")
            rows.append(
                {
                    "study": cohort.study,
                    "experiment": cohort.experiment,
                    "regimen": cohort.regimen,
                    "sex": cohort.sex,
                    "timepoint": cohort.timepoint,
                    "dose": dose,
                    "finding": review.results.run.lesion,
                    "unit": cohort.unit,
                    "total": len(units),
                    **{
                        name: findings[name]
                        for name in ("lesion", "no lesion", "unsure", "not read")
                    },
                    **{f"grade {grade}": graded[grade] for grade in grades},
                }
            )
    return pd.DataFrame(rows)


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


def _severity(verdict: Verdict | None) -> tuple[int, int]:
    """An animal is free of the lesion only if every slide of it was read so."""
    if verdict is None:
        return 1, 0
    grade = GRADES.index(verdict.grade) if verdict.grade in GRADES else -1
    return {"no lesion": 0, "unsure": 2, "lesion": 3}[verdict.verdict], grade
