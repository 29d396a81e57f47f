"""The size of a slide's pixels, and of a model's tiles on it."""

import re

import tifffile

from napari_slide2pixel.errors import Slide2PixelError

SMALLEST_MPP, LARGEST_MPP = 0.05, 20.0
AS_SCANNED_WITHIN = 0.1
COARSEST_RATIO = 2.2

_MICRONS_PER_RESOLUTION_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}


def is_plausible(mpp: float) -> bool:
    """Tell a real pixel size from a placeholder such as 72 dpi."""
    return SMALLEST_MPP <= mpp <= LARGEST_MPP


def parse_mpp(text: str, where: str) -> float | None:
    """Return a typed pixel size, with a decimal point or comma; None for no text."""
    try:
        return float(text.replace(",", ".")) if text else None
    except ValueError:
        raise Slide2PixelError(
            f"{text!r} in {where} is not a number. Give µm per pixel, such as 0.5."
        ) from None


def tiff_pixel_size(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> float | None:
    """Return the microns per pixel that a TIFF file states."""
    if tiff.is_svs and (found := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)):
        return float(found[1].replace(",", "."))
    unit = _MICRONS_PER_RESOLUTION_UNIT.get(page.resolutionunit)
    return unit / page.resolution[0] if unit and page.resolution[0] else None


def tile_size_on_slide(name: str, slide_mpp: float, model_mpp: float, model_size: int) -> int:
    """Return the slide pixels that cover the microns of one of the model's tiles."""
    ratio = slide_mpp / model_mpp
    if round(abs(ratio - 1), 9) <= AS_SCANNED_WITHIN:
        return model_size
    if round(ratio, 9) > COARSEST_RATIO:
        raise Slide2PixelError(
            f"{name} is too coarse for this model: {slide_mpp:.3g} µm per pixel, where the model "
            f"needs {model_mpp * COARSEST_RATIO:.3g} or finer. Use a scan at higher magnification."
        )
    return round(model_size / ratio)
