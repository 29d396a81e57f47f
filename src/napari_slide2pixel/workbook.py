"""Excel workbooks, as the text that their cells show."""

import datetime
import itertools
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from napari_slide2pixel.errors import Slide2PixelError

MOST_ROWS = 2**20  # Excel's own limit
MOST_COLUMNS = 1000
MOST_UNPACKED_BYTES = 200 * 2**20

_MERGED = re.compile(r'<mergeCell ref="(\w+):(\w+)"')
_UNCOMPUTED = re.compile(r'<c r="(\w+)"(?![^<>]*"str")[^<>]*><f>[^<]*</f>(<v ?/>|<v></v>)?</c>')


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet."""
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
            if sum(each.file_size for each in zipfile.ZipFile(file).filelist) > MOST_UNPACKED_BYTES:
                limit = f"{MOST_UNPACKED_BYTES >> 20} MB"
                raise Slide2PixelError(f"{path} unpacks to over {limit}: too large for a table.")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _rows(path, sheet) for sheet in shown or book.worksheets[0:1]}
    except (Slide2PixelError, OSError):
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise Slide2PixelError(
            f"{path} is not an Excel workbook, is damaged, or has a password ({error})."
        ) from error


def _rows(path: Path, sheet: Any) -> list[list[str]]:
    from openpyxl.utils import range_boundaries

    # openpyxl's streaming reader tells of neither merged cells nor formulas with no value.
    with sheet._get_source() as source:
        markup = source.read().decode(errors="replace")
    if formula := _UNCOMPUTED.search(markup):
        raise Slide2PixelError(
            f"The formula in cell {formula[1]} of {path} has never been computed. Open the file in "
            "a spreadsheet program and save it."
        )
    sheet.reset_dimensions()  # the stated ones are often wrong
    rows = []
    for cells in itertools.islice(sheet.iter_rows(), MOST_ROWS):
        if any(cell.value is not None for cell in cells[MOST_COLUMNS:]):
            raise Slide2PixelError(f"{path} has over {MOST_COLUMNS} columns: too many for a table.")
        rows.append([_shown(cell) for cell in cells[:MOST_COLUMNS]])
    for first, last in _MERGED.findall(markup):
        column, top, _, bottom = range_boundaries(f"{first}:{last}")
        if column and top and top <= len(rows) and column <= len(rows[top - 1]):
            for row in rows[top:bottom]:
                row += [""] * (column - len(row))
                row[column - 1] = rows[top - 1][column - 1]
    width = max(map(len, rows), default=0)
    # A note beside the table has an empty heading, rather than none.
    return [row + [""] * (width - len(row)) if n < 100 else row for n, row in enumerate(rows)]


def _shown(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case bool(truth):
            return str(truth).upper()
        case int(number) | float(number) if number == int(number):
            zeros = re.fullmatch("0+", cell.number_format or "")
            return str(int(number)).zfill(len(zeros[0]) if zeros else 0)
        case datetime.datetime() as moment:
            return moment.isoformat(" ").removesuffix(" 00:00:00")
        case value:
            return str(value)
