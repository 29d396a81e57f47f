"""What OME-XML says of an image."""

from xml.etree.ElementTree import Element, ParseError, fromstring

from napari_slide2pixel.slides.colour import rgb_order
from napari_slide2pixel.slides.pixel_size import if_square, in_microns


def ome_images(xml: str | bytes) -> list[Element]:
    """Return the Image elements; none if the text is not XML."""
    try:
        return fromstring(xml).findall("{*}Image")
    except ParseError:
        return []


def physical_size(pixels: Element) -> float | None:
    across, down = (
        in_microns(float(pixels.get(key) or 0), pixels.get(f"{key}Unit", "um"))
        for key in ("PhysicalSizeX", "PhysicalSizeY")
    )
    return if_square(across, down)


def channel_order(pixels: Element) -> list[int] | None:
    channels = pixels.findall("{*}Channel")
    rgba = [channel.get("Color", "") for channel in channels]
    colours = [int(text) >> 8 if text.removeprefix("-").isdecimal() else None for text in rgba]
    return rgb_order([channel.get("Name", "") for channel in channels], colours)
