"""From bytes to text, and text as it is compared."""

import re
import unicodedata

import chardet

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp932")


def decoded(data: bytes) -> str:
    """Return the text of Unicode, Windows-1252 or Shift JIS bytes, or none for binary data.

    Bytes that fit none of these raise UnicodeDecodeError.
    """
    # chardet judges by the first 16 kB, in which a table's few telling cells would drown.
    cells = dict.fromkeys(re.split(rb"[,;\n]", data))
    telling = b"".join(cell + b",\n," for cell in cells if not cell.isascii())
    found = chardet.detect(
        data if b"\0" in data else telling or data,  # UTF-16 and UTF-32 cannot be split so
        include_encodings=_ENCODINGS,
        max_bytes=len(data) + 1,
        no_match_encoding="cp932",
    )
    return data.decode(found["encoding"]) if found["encoding"] else ""


def comparable(text: str) -> str:
    """Return text as it is compared: letter case, width and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def words(text: str) -> str:
    """Return a name for comparing, without regard to letter case, spacing or punctuation."""
    return " ".join(re.findall(r"[^\W_]+", comparable(text)))
