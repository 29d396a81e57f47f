"""Tables as people save them: any separator and encoding, with titles and empty rows."""

import csv
import io
import itertools
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import charset_normalizer

from napari_slide2pixel.errors import Slide2PixelError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MOST_BYTES = 64 * 2**20
_HEADER_WITHIN_ROWS = 100
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp932"]

Rows = dict[int, dict[str, str]]
"""Each row's cells by column, under the row's number in the file."""


def folded(text: str) -> str:
    """Return text as it is compared: letter case, width and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_table(path: Path, required: Collection[str], optional: Collection[str] = ()) -> Rows:
    """Return the rows under the header, all as text. Known columns get the spelling given here."""
    known = {folded(name): name for name in (*required, *optional)}

    def likeness(cells: list[str]) -> tuple[int, int]:
        return len(known.keys() & set(map(folded, cells))), len(cells)

    def best_likeness(rows: Iterable[list[str]]) -> tuple[int, int]:
        try:
            return max(map(likeness, itertools.islice(rows, _HEADER_WITHIN_ROWS)), default=(0, 0))
        except csv.Error:  # not the file's separator
            return 0, 0

    try:
        if path.stat().st_size > MOST_BYTES:
            raise Slide2PixelError(f"{path} is over {MOST_BYTES >> 20} MB: too large for a table.")
        text = str(
            charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best() or ""
        )
        separator = max(",;\t|", key=lambda separator: best_likeness(_split(text, separator)))
        rows = list(_split(text, separator))
    except OSError as error:
        raise Slide2PixelError(f"Cannot read {path}: {error.strerror}.") from error
    except csv.Error as error:
        raise Slide2PixelError(f"{path} cannot be read as a table: {error}.") from error

    top = rows[:_HEADER_WITHIN_ROWS] or [[]]
    start = max(range(len(top)), key=lambda index: likeness(top[index])[0])
    header = [known.get(folded(cell), cell.strip()) for cell in top[start]]
    if missing := [name for name in required if name not in header]:
        found = ", ".join(filter(None, header))[:200] or "nothing"
        raise Slide2PixelError(
            f"{path} has no column named {' or '.join(missing)}. Its header reads: {found}."
        )
    if doubled := [name for name, count in Counter(header).items() if name and count > 1]:
        raise Slide2PixelError(f"{path} has two columns named {doubled[0]!r}. Rename one.")
    return dict(_records(path, header, rows, start))


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _records(
    path: Path, header: list[str], rows: list[list[str]], start: int
) -> Iterator[tuple[int, dict[str, str]]]:
    for number, row in enumerate(rows[start + 1 :], start + 2):
        cells = [cell.strip() for cell in row]
        if not any(cells) or row == rows[start]:
            continue
        if any(cells[len(header) :]):
            raise Slide2PixelError(
                f"Row {number} of {path} has more cells than the header ({cells[len(header)]!r} is "
                "left over). Put quotes around a value that holds the separator."
            )
        padded = itertools.zip_longest(header, cells, fillvalue="")
        yield number, {name: cell for name, cell in padded if name}
