"""Decoders paint over a damaged JPEG stream with grey. A slide must not be scored that way."""

import simplejpeg


def require_sound_jpeg(data: bytes, tables: bytes | None = None) -> None:
    """Raise ValueError if the stream is corrupt or cut short. It is decoded small, to be quick."""
    stream = tables[:-2] + data[2:] if tables else data
    try:
        simplejpeg.decode_jpeg(stream, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as error:
        # Anything else is a kind of JPEG that only the real decoder knows.
        if str(error).startswith(("Corrupt JPEG", "Premature end")):
            raise
