"""From a table's bytes to its text."""

import chardet

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp932")


def decoded(data: bytes) -> str:
    """Return the text of Unicode, Windows-1252 or Shift JIS bytes, or none for binary data.

    Bytes that fit none of these raise UnicodeDecodeError.
    """
    found = chardet.detect(
        data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1, no_match_encoding="cp932"
    )
    return data.decode(found["encoding"]) if found["encoding"] else ""
