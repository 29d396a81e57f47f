"""The size of a slide's pixels, and of a model's tiles on it."""

from napari_slide2pixel.errors import Slide2PixelError

SMALLEST_MPP, LARGEST_MPP = 0.05, 20.0
FINEST_STATED_MPP = 0.08
"""No light microscope gives less, so a file that says so has a slip in its units."""
AS_SCANNED_WITHIN = 0.1
COARSEST_RATIO = 2.2

_UNITS = {
    1e-3: ("nm", "nanometer"),
    1.0: (
        "um",
        "\N{MICRO SIGN}m",
        "\N{GREEK SMALL LETTER MU}m",
        "\\u00B5m",
        "micron",
        "microns",
        "micrometer",
    ),
    1e3: ("mm", "millimeter"),
    1e4: ("cm", "centimeter"),
    25_400.0: ("in", "inch"),
    1e6: ("m", "meter"),
}


def is_plausible(mpp: float) -> bool:
    """Tell whether a pixel size is one that a user may give."""
    return SMALLEST_MPP <= mpp <= LARGEST_MPP


def if_believable(stated: float | None) -> float | None:
    """Return the pixel size that a file states, unless no scanner could have it."""
    return stated if stated and FINEST_STATED_MPP <= round(stated, 6) <= LARGEST_MPP else None


def parse_mpp(text: str, where: str) -> float | None:
    """Return a typed pixel size, with a decimal point or comma; None for no text."""
    try:
        return float(text.replace(",", ".")) if text else None
    except ValueError:
        raise Slide2PixelError(
            f"{text!r} in {where} is not a number. Give µm per pixel, such as 0.5."
        ) from None


def if_square(across: float | None, down: float | None) -> float | None:
    """Return a pixel's width, unless its height is so different that tiles would be distorted."""
    return None if across and down and abs(down / across - 1) > AS_SCANNED_WITHIN else across


def in_microns(length: float, unit: str | None) -> float | None:
    """Return a length given in a TIFF, OME or ImageJ unit; None for a unit that is not known."""
    return next((length * microns for microns, names in _UNITS.items() if unit in names), None)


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
