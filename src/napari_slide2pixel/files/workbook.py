"""Excel workbooks, as the text that their cells show."""

import datetime
import re
import zipfile
from bisect import bisect_right
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from defusedxml.ElementTree import iterparse

from napari_slide2pixel.errors import Slide2PixelError

MOST_ROWS = 2**20  # Excel's own limit
MOST_COLUMNS = 5000
MOST_CELLS = 5_000_000
MOST_UNPACKED_BYTES = 200 * 2**20


class Line(NamedTuple):
    """A row of a sheet or of a text file that is not empty."""

    number: int
    """The row's number in the file, from 1."""
    cells: dict[int, str]
    """The cells that hold something, by their column, from 0."""
    width: int
    """The number of cells, with the empty ones."""


def require_within_limits(path: Path, *, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    """Refuse a table that has more rows, columns or cells than can be read."""
    for count, most, what in (
        (rows, MOST_ROWS, "rows"),
        (columns, MOST_COLUMNS, "columns"),
        (cells, MOST_CELLS, "cells"),
    ):
        if count > most:
            raise Slide2PixelError(
                f"{path} has over {most:,} {what}: too many for a table. Delete what is not needed."
            )


def read_sheets(path: Path) -> dict[str, list[Line]]:
    """Return the rows of each visible sheet, under its name."""
    from openpyxl.reader.excel import ExcelReader

    try:
        with path.open("rb") as file:
            archive = zipfile.ZipFile(file)
            if sum(each.file_size for each in archive.filelist) > MOST_UNPACKED_BYTES:
                limit = f"{MOST_UNPACKED_BYTES >> 20} MB"
                raise Slide2PixelError(f"{path} unpacks to over {limit}: too large for a table.")
            reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
            reader.read()
            parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            shown = [sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"]
            sheets = {}
            for sheet in shown or reader.wb.worksheets[0:1]:
                with archive.open(parts[sheet.title]) as markup:
                    sheets[sheet.title] = _lines(sheet, _layout(path, markup))
            return sheets
    except (Slide2PixelError, OSError):
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise Slide2PixelError(
            f"{path} is not an Excel workbook, is damaged, or has a password ({error})."
        ) from error


@dataclass
class _Layout:
    """Where a sheet has content. Rows and columns count from 1."""

    filled: dict[int, list[int]] = field(default_factory=dict)
    """For each row with a value, the columns that hold one."""
    merged: list[tuple[int, int, int]] = field(default_factory=list)
    """The first column, first row and last row of each merged range."""


def _layout(path: Path, markup: IO[bytes]) -> _Layout:
    """Find a sheet's values and merged cells, and refuse a formula that has no value.

    openpyxl's streaming reader tells none of these, and fills in every cell up to the last one
    that is formatted.
    """
    from openpyxl.utils import coordinate_to_tuple, get_column_letter

    layout, row, cells = _Layout(), 0, 0
    for _, element in iterparse(markup):
        namespace, _, tag = element.tag.rpartition("}")
        if tag == "mergeCell":
            first, _, last = element.attrib["ref"].partition(":")
            top, left = coordinate_to_tuple(first)
            layout.merged.append((left, top, coordinate_to_tuple(last or first)[0]))
        if tag != "row":
            continue
        above, row, column = row, int(float(element.get("r", row + 1))), 0
        if row <= above:
            raise ValueError(f"row {row} stands after row {above}")
        for cell in element:
            name = cell.get("r")
            column = coordinate_to_tuple(name)[1] if name else column + 1
            if cell.findtext(namespace + "}v") or cell.find(namespace + "}is") is not None:
                layout.filled.setdefault(row, []).append(column)
            elif cell.find(namespace + "}f") is not None and cell.get("t") != "str":
                raise Slide2PixelError(
                    f"The formula in cell {get_column_letter(column)}{row} of {path} has never "
                    "been computed. Open the file in a spreadsheet program and save it."
                )
        if columns := layout.filled.get(row):
            cells += len(columns)
            require_within_limits(path, rows=row, columns=max(columns), cells=cells)
        element.clear()
    return layout


def _lines(sheet: Any, layout: _Layout) -> list[Line]:
    if not layout.filled:
        return []
    width = max(map(max, layout.filled.values()))
    rows: dict[int, dict[int, str]] = {}
    for number, row in enumerate(sheet.iter_rows(max_row=max(layout.filled), max_col=width), 1):
        if columns := layout.filled.get(number):
            texts = {column - 1: _shown(row[column - 1]).strip() for column in columns}
            if cells := {column: text for column, text in texts.items() if text}:
                rows[number] = cells
    numbers = list(rows)
    for left, top, bottom in layout.merged:
        if text := rows.get(top, {}).get(left - 1):
            for number in numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]:
                rows[number][left - 1] = text
    return [Line(number, cells, width) for number, cells in rows.items()]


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
