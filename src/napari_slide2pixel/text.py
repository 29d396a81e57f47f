"""From a file's bytes to its text."""

import re

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp932"]


def decoded(data: bytes) -> str:
    """Return the text, or none if the bytes are not text."""
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1)
    return str(min(matches, key=_unlikeliness, default=""))


def _unlikeliness(match: charset_normalizer.CharsetMatch) -> int:
    """Valid UTF-8 is no accident. A lone half-width katakana is Windows-1252's µ or °."""
    if "utf_8" in match.could_be_from_charset:
        return 0
    return 2 if re.search("[ -~][\uff61-\uff9f][ -~]", str(match)) else 1
