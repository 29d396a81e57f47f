"""From a table's bytes to its text."""

import re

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
