"""The readers' verdicts as tables for a report, and as a manifest for the next training."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import write_table
from napari_slide2pixel.files.text import words
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.results.places import Places, annotations_beside
from napari_slide2pixel.review.incidence import incidence_table, incidences
from napari_slide2pixel.review.tables import (
    COUNTING_NOTE,
    TESTS_NOTE,
    animal_table,
    disagreement_table,
    reader_table,
)
from napari_slide2pixel.review.verdicts import Review, ReviewedSlide

VERDICT_TABLES = ("incidence.csv", "verdicts-manifest.csv", "tables.xlsx")
STATISTICS_FILE = "statistics.csv"


def export_verdicts(
    review: Review,
    places: Places,
    tests: pd.DataFrame,
    progress: Progress,
    incidence: Path,
    manifest: Path,
    workbook: Path,
) -> None:
    write_table(incidence, incidence_table(review))
    write_table(manifest, training_manifest(review, places, progress))
    found = incidences(slides := review.slides())
    blocks: list[Sequence[object]] = [[COUNTING_NOTE], []]
    for each in found:
        blocks += [[each.title], [f"Read by: {'; '.join(each.readers) or 'nobody'}"]]
        blocks += [
            *_rows(each.table().reset_index(names=f"{each.cohort.unit}s")),
            [each.summary()],
            [],
        ]
    sheets = {
        "Incidence": blocks,
        "Statistics": [*_rows(tests), [], [TESTS_NOTE]],
        "Animals": _rows(animal_table(slides)),
        "Readers": _rows(reader_table(slides)),
        "Disagreements": _rows(disagreement_table(slides)),
    }
    _write_workbook(workbook, sheets)


def _rows(table: pd.DataFrame) -> list[Sequence[object]]:
    return [list(table.columns), *table.to_numpy(object).tolist()]


def _write_workbook(path: Path, sheets: Mapping[str, Sequence[Sequence[object]]]) -> None:
    """Write rows of cells, in which text is never taken for a formula."""
    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(
                [_text_cell(sheet, each) if isinstance(each, str) else each for each in row]
            )
    with atomic(path) as draft:
        workbook.save(draft)


def _text_cell(sheet: Any, text: str) -> object:
    printable = ILLEGAL_CHARACTERS_RE.sub(" ", text.encode(errors="backslashreplace").decode())
    cell = WriteOnlyCell(sheet, printable)
    cell.data_type = "s"
    return cell


def training_manifest(
    review: Review, places: Places, progress: Progress = no_progress
) -> pd.DataFrame:
    """Label the slides by their verdicts alone. Unsure, unread and rescanned ones get none."""
    rows, slides = [], sorted(review.slides(), key=lambda slide: slide.record.name)
    for done, slide in enumerate(slides):
        record, verdict = slide.record, slide.verdict
        if not (record.path and record.is_counted):
            continue
        path, lesions = Path(record.path), review.results.run.lesions
        if not os.path.exists(path):  # noqa: PTH110, of any system
            progress("Finding moved slides", done, len(slides))
            is_unread = all(slide.label_for(lesion) is None for lesion in lesions)
            with suppress(Slide2PixelError):  # only a label is worth reading a whole file for
                path = next(places.find(record), path) if is_unread else places.open(record).path
        own = {
            "slide": str(path),
            "label": _label(slide, review.results.lesion),
            "grade": verdict.grade if verdict else "",
            "annotations": str(annotations_beside(path, record) or ""),
            "mpp": repr(record.mpp) if record.mpp else record.cell("mpp"),
        }
        # A column named like a lesion goes before `label`, so the manifest's old one must not stay.
        named = {words(column): column for column in record.columns}
        own |= {
            named.get(words(lesion), lesion): _label(slide, lesion)
            for lesion in lesions
            if lesions[1:] or words(lesion) in named
        }
        if (cropped := review.results.is_cropped(record)) is not None:
            own["cropped"] = "yes" if cropped else "no"
        rows.append(
            own | {k: v for k, v in record.columns.items() if not {k, k.casefold()} & {*own}}
        )
    return pd.DataFrame(rows)


def _label(slide: ReviewedSlide, lesion: str) -> str:
    label = slide.label_for(lesion)
    return "" if label is None else str(label)
