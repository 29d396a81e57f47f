"""PNG and JPEG regions. Their dots per inch are for printing, so they have no pixel size."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import JpegImagePlugin, PngImagePlugin

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.colour import Samples, as_rgb, channel_fault, white_of
from napari_slide2pixel.slides.jpeg import require_sound_jpeg
from napari_slide2pixel.slides.level import StoredLevel
from napari_slide2pixel.slides.scan import Scan


class PictureLevel(StoredLevel):
    """The single level of a PNG or JPEG file."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        super().__init__(path, size, size, 3)
        self._modified = path.stat().st_mtime_ns

    def samples(self, column: int, row: int) -> Samples:
        if self.path.stat().st_mtime_ns != self._modified:
            raise OSError("the file changed after it was opened")
        if imagecodecs.png_check(data := self.path.read_bytes()):
            samples = np.atleast_3d(imagecodecs.png_decode(data))  # Pillow would drop to 8 bits
            return as_rgb(samples, white_of(samples), alpha=samples.shape[-1] in (2, 4))
        require_sound_jpeg(data)
        return np.asarray(JpegImagePlugin.JpegImageFile(io.BytesIO(data)).convert("RGB"))


def open_picture(path: Path) -> Scan:
    with path.open("rb") as file:
        is_png = imagecodecs.png_check(file.read(8))
    try:
        # Not Image.open, whose limit on pixels is lower than ours.
        with (PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile)(
            path
        ) as top:
            name, size, is_grey = str(top.format), top.size, top.mode.startswith(("1", "L", "I"))
            profile = top.info.get("icc_profile")
    except (SyntaxError, ValueError) as error:
        raise Slide2PixelError(f"{path} is not a PNG or JPEG picture, or is damaged.") from error
    fault = channel_fault(1 if is_grey else 3)
    return Scan(
        name, [PictureLevel(path, size)], None, lambda: [path], fault, profile=lambda: profile
    )
