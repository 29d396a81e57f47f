"""JPEG and JPEG 2000. Their decoders paint over damage, and a slide must not be scored that way."""

import imagecodecs
import numpy as np
import simplejpeg

from napari_slide2pixel.slides.colour import Samples, ycbcr_as_rgb

_START, _CODING_STYLE, _END = b"\xff\x4f", b"\xff\x52", b"\xff\xd9"


def decode_jpeg_2000(data: bytes, *, ycbcr: bool) -> Samples:
    """Decode a JPEG 2000 stream, turning YCbCr into RGB.

    `ycbcr` is what the TIFF tags say, as a bare stream does not state its colour space.
    """
    if _END not in data:
        raise ValueError("their end is lost")
    samples = np.atleast_3d(imagecodecs.jpeg2k_decode(data))
    if ycbcr and data.startswith(_START) and samples.shape[-1] == 3 and samples.dtype == np.uint8:
        # The decoder has converted a stream with thinned chroma, or with a transform of its own.
        is_thinned = data[46:48] != b"\1\1"
        if not (is_thinned or has_colour_transform(data)):
            return ycbcr_as_rgb(samples)
    return samples


def has_colour_transform(data: bytes) -> bool:
    """Tell whether a JPEG 2000 stream of three channels has the decoder turn them into RGB."""
    return bool(data[data.index(_CODING_STYLE, data.index(_START) + 51) + 8])


def require_sound_jpeg(data: bytes, tables: bytes | None = None) -> None:
    """Raise ValueError if the stream is corrupt or cut short. It is decoded small, to be quick."""
    stream = tables[:-2] + data[2:] if tables else data
    try:
        simplejpeg.decode_jpeg(stream, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as error:
        # Anything else is a kind of JPEG that only the real decoder knows.
        if str(error).startswith(("Corrupt JPEG", "Premature end")):
            raise
