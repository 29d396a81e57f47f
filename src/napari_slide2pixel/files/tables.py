"""Tables as people save them: workbooks, any separator and encoding, titles and empty rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.text import decoded, words
from napari_slide2pixel.files.workbook import Line, read_sheets, require_within_limits

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
MOST_BYTES = 64 * 2**20
_HEADER_WITHIN_ROWS = 100

TableRows = dict[int, dict[str, str]]
"""Each row's cells by column, under the row's number in the file."""


def read_table(
    path: Path,
    required: Collection[str],
    optional: Collection[str] = (),
    *,
    other_names: Mapping[str, Sequence[str]] | None = None,
) -> TableRows:
    """Return the rows under the header, all as text, each with a cell for every named column.

    Required and optional columns get the spelling given here. `other_names` gives, for a column,
    patterns for the `words` of headings that stand for it where it is absent, the best first.
    Such a column is returned under both names.
    """
    wanted = _Wanted(required, optional, other_names or {})
    lines = _read_lines(path, wanted)
    header = max(lines[:_HEADER_WITHIN_ROWS], key=wanted.likeness, default=Line(0, {}, 0))
    columns = wanted.columns(path, header)
    body = [
        line
        for line in lines
        if line.number > header.number and line.cells not in (header.cells, {0: "```"})
    ]
    require_within_limits(path, cells=len(body) * len(columns))
    shift = 1 if _start_with_row_numbers(body, header) else 0
    rows = {}
    for number, cells, _ in body:
        if extra := [text for column, text in cells.items() if column >= header.width + shift]:
            raise Slide2PixelError(
                f"Row {number} of {path} has more cells than the header ({extra[0]!r} is "
                "left over). Put quotes around a value that holds the separator."
            )
        rows[number] = {name: cells.get(column + shift, "") for name, column in columns.items()}
    return rows


class _Wanted:
    """The columns that a caller knows, by which a table's header is told from other rows."""

    def __init__(
        self,
        required: Collection[str],
        optional: Collection[str],
        other_names: Mapping[str, Sequence[str]],
    ) -> None:
        self._required, self._other_names = required, other_names
        self._known = {_letters(name): name for name in (*required, *optional)}

    def likeness(self, line: Line) -> tuple[int, int]:
        """Count the required columns that a row names, and the known ones that it names exactly."""
        exact = {
            self._known[key] for key in self._known.keys() & map(_letters, line.cells.values())
        }
        required = sum(
            name in exact or bool(self._stand_ins(name, line.cells.values()))
            for name in self._required
        )
        return required, len(exact)

    def columns(self, path: Path, header: Line) -> dict[str, int]:
        """Return the place of each column under its name."""
        names = [self._known.get(_letters(text), text) for text in header.cells.values()]
        columns = dict(zip(names, header.cells, strict=True))
        for name in [name for name in self._other_names if name not in columns]:
            stand_ins = self._stand_ins(name, names)
            if len(stand_ins) == 1:
                columns[name] = columns[stand_ins[0]]
            elif stand_ins and name in self._required:
                raise Slide2PixelError(
                    f"The columns {stand_ins[0]!r} and {stand_ins[1]!r} of {path} could each be "
                    f"the {name}. Rename the right one to {name}."
                )
        if missing := [name for name in self._required if name not in columns]:
            found = ", ".join(names)[:200] or "nothing"
            raise Slide2PixelError(
                f"{path} has no column named {' or '.join(missing)}. Its header reads: {found}."
            )
        if doubled := [name for name, count in Counter(names).items() if count > 1]:
            raise Slide2PixelError(f"{path} has two columns named {doubled[0]!r}. Rename one.")
        return columns

    def _stand_ins(self, name: str, headings: Collection[str]) -> list[str]:
        for pattern in self._other_names.get(name, ()):
            if found := [text for text in headings if re.fullmatch(pattern, words(text))]:
                return found
        return []


def _letters(name: str) -> str:
    return words(name).replace(" ", "")


def _read_lines(path: Path, wanted: _Wanted) -> list[Line]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise Slide2PixelError(f"{path} is over {MOST_BYTES >> 20} MB: too large for a table.")
        if path.suffix.lower() in (".xls", ".ods"):
            raise Slide2PixelError(f"{path.suffix} files cannot be read. Save {path} as .xlsx.")
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _best_sheet(path, wanted)
        return _best_split(path, wanted)
    except OSError as error:
        raise Slide2PixelError(f"Cannot read {path}: {error.strerror}.") from error
    except (csv.Error, UnicodeDecodeError) as error:
        raise Slide2PixelError(f"{path} cannot be read as a table: {error}.") from error


def _best_sheet(path: Path, wanted: _Wanted) -> list[Line]:
    """Return the rows of the sheet with the best header."""
    sheets = read_sheets(path)
    fits = {
        name: max(map(wanted.likeness, lines[:_HEADER_WITHIN_ROWS]), default=(0, 0))
        for name, lines in sheets.items()
    }
    if not fits:  # charts only
        return []
    best, *ties = (name for name in fits if fits[name] == max(fits.values()))
    if ties and any(fits[best]):
        raise Slide2PixelError(
            f"The sheets {best!r} and {ties[0]!r} of {path} could each be the table. "
            "Save the right one as a file of its own."
        )
    return sheets[best]


def _best_split(path: Path, wanted: _Wanted) -> list[Line]:
    """Return the rows of a text file, split by the separator that gives the best header."""
    text = io.StringIO(decoded(path.read_bytes()), newline="")

    def split(separator: str) -> Iterator[list[str]]:
        text.seek(0)
        ended = itertools.chain(text, ["\n"])  # an empty row, unless a quote is still open
        return csv.reader(ended, delimiter=separator, skipinitialspace=True)

    def fit(separator: str) -> tuple[int, ...]:
        top = _lines(path, itertools.islice(split(separator), _HEADER_WITHIN_ROWS))
        try:
            return max(((*wanted.likeness(line), line.width) for line in top), default=())
        except csv.Error:  # not the file's separator
            return ()

    def closed(rows: Iterable[list[str]]) -> Iterator[list[str]]:
        count, last = 0, []
        for last in rows:
            require_within_limits(path, rows=count)
            count += 1
            yield last
        if last:
            raise Slide2PixelError(f"Row {count} of {path} opens a quote that is never closed.")

    return list(_lines(path, closed(split(max(",;\t|", key=fit)))))


def _lines(path: Path, rows: Iterable[list[str]]) -> Iterator[Line]:
    """Keep only the cells that hold something: a spreadsheet may write thousands of empty ones."""
    count = 0
    for number, row in enumerate(rows, 1):
        filled = itertools.compress(enumerate(row), row)
        if cells := {column: text for column, cell in filled if (text := cell.strip())}:
            count += len(cells)
            require_within_limits(path, columns=max(cells) + 1, cells=count)
            yield Line(number, cells, len(row))


def _start_with_row_numbers(body: Sequence[Line], header: Line) -> bool:
    """Tell whether each row starts with a number that has no heading, as R's write.table has it."""
    numbers = {line.cells.get(0, "") for line in body}
    return (
        all(line.width == header.width + 1 for line in body)
        and any(header.width in line.cells for line in body)
        and len(numbers) == len(body)
        and all(map(str.isdecimal, numbers))
    )
