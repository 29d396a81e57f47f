"""From a file's bytes to its text."""

from collections.abc import Sequence

import chardet

CODE_PAGES = ("cp1252", "cp932")


def decoded(data: bytes, code_pages: Sequence[str] = CODE_PAGES) -> str:
    """Return text in Unicode or one of the code pages, or none for binary data.

    What fits no other is read in the last code page, which may raise UnicodeDecodeError.
    """
    encodings = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", *code_pages]
    found = chardet.detect(
        data, include_encodings=encodings, max_bytes=len(data) + 1, no_match_encoding=code_pages[-1]
    )
    return data.decode(found["encoding"]) if found["encoding"] else ""
