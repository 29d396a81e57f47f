"""Tables as people save them: workbooks, any separator and encoding, titles and empty rows."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.text import CODE_PAGES, decoded
from napari_slide2pixel.workbook import MOST_ROWS, read_sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
MOST_BYTES = 64 * 2**20
_HEADER_WITHIN_ROWS = 100

Rows = dict[int, dict[str, str]]
"""Each row's cells by column, under the row's number in the file."""


def folded(text: str) -> str:
    """Return text as it is compared: letter case, width and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def words(text: str) -> str:
    """Return a name as it is compared: nor does punctuation count."""
    return " ".join(re.findall(r"[^\W_]+", folded(text)))


def read_table(
    path: Path,
    required: Collection[str],
    optional: Collection[str] = (),
    *,
    code_pages: Sequence[str] = CODE_PAGES,
) -> Rows:
    """Return the rows under the header, all as text. Known columns get the spelling given here."""

    def key(name: str) -> str:
        return words(name).replace(" ", "")

    known = {key(name): name for name in (*required, *optional)}

    def known_names(cells: list[str]) -> int:
        return len(known.keys() & set(map(key, cells)))

    rows = _read_rows(path, known_names, code_pages)
    top = rows[:_HEADER_WITHIN_ROWS] or [[]]
    start = max(range(len(top)), key=lambda index: known_names(top[index]))
    header = [known.get(key(cell), cell.strip()) for cell in top[start]]
    if missing := [name for name in required if name not in header]:
        found = ", ".join(filter(None, header))[:200] or "nothing"
        raise Slide2PixelError(
            f"{path} has no column named {' or '.join(missing)}. Its header reads: {found}."
        )
    if doubled := [name for name, count in Counter(header).items() if name and count > 1]:
        raise Slide2PixelError(f"{path} has two columns named {doubled[0]!r}. Rename one.")
    return dict(_records(path, header, rows, start))


def _read_rows(
    path: Path, known_names: Callable[[list[str]], int], code_pages: Sequence[str]
) -> list[list[str]]:
    """Return the rows of the sheet, or by the separator, that gives the best header."""

    def likeness(rows: Iterable[list[str]]) -> tuple[int, int]:
        try:
            top = itertools.islice(rows, _HEADER_WITHIN_ROWS)
            return max(((known_names(cells), len(cells)) for cells in top), default=(0, 0))
        except csv.Error:  # not the file's separator
            return 0, 0

    try:
        if path.stat().st_size > MOST_BYTES:
            raise Slide2PixelError(f"{path} is over {MOST_BYTES >> 20} MB: too large for a table.")
        if path.suffix.lower() in (".xls", ".ods"):
            raise Slide2PixelError(f"{path.suffix} files cannot be read. Save {path} as .xlsx.")
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            sheets = read_sheets(path)
            counts = {name: likeness(rows)[0] for name, rows in sheets.items()}
            best, *ties = (name for name in counts if counts[name] == max(counts.values()))
            if ties and counts[best]:
                raise Slide2PixelError(
                    f"The sheets {best!r} and {ties[0]!r} of {path} could each be the table. "
                    "Save the right one as a file of its own."
                )
            return sheets[best]
        text = decoded(path.read_bytes(), code_pages)
        separator = max(",;\t|", key=lambda separator: likeness(_split(text, separator)))
        rows = list(itertools.islice(_split(text + "\n\n", separator), MOST_ROWS + 3))
    except OSError as error:
        raise Slide2PixelError(f"Cannot read {path}: {error.strerror}.") from error
    except (csv.Error, UnicodeDecodeError) as error:
        raise Slide2PixelError(f"{path} cannot be read as a table: {error}.") from error
    if len(rows) > MOST_ROWS + 2:
        raise Slide2PixelError(f"{path} has over {MOST_ROWS:,} rows: too many for a table.")
    if rows[-1]:  # the empty row that was added has become part of a cell
        raise Slide2PixelError(f"Row {len(rows)} of {path} opens a quote that is never closed.")
    return rows


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _records(
    path: Path, header: list[str], rows: list[list[str]], start: int
) -> Iterator[tuple[int, dict[str, str]]]:
    for number, row in enumerate(rows[start + 1 :], start + 2):
        cells = [cell.strip() for cell in row]
        if "".join(cells) in ("", "```") or row == rows[start]:
            continue
        if any(cells[len(header) :]):
            raise Slide2PixelError(
                f"Row {number} of {path} has more cells than the header ({cells[len(header)]!r} is "
                "left over). Put quotes around a value that holds the separator."
            )
        padded = itertools.zip_longest(header, cells, fillvalue="")
        yield number, {name: cell for name, cell in padded if name}
