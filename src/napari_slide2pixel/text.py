"""From a file's bytes to its text."""

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp932"]


def decoded(data: bytes) -> str:
    """Return the text, or none if the bytes are not text."""
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1)
    # Valid UTF-8 is no accident, though a short file may look likelier as something else.
    return str(
        min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default="")
    )
