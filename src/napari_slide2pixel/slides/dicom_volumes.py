"""What the headers of a DICOM series say, and OpenSlide does not heed."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from napari_slide2pixel.slides.dicom import series_files
from napari_slide2pixel.slides.jpeg import has_colour_transform
from napari_slide2pixel.slides.padding import Size

_PIXEL_DATA_HEADER = 12


@dataclass(frozen=True)
class Volume:
    """An image of tissue, as opposed to a label or an overview."""

    size: Size
    tile: Size
    spacing: float | None
    pyramid: str | None
    is_resampled: bool
    is_bare_ycbcr: bool
    """Whether it is JPEG 2000 that promises a colour transform which its streams do not make."""


def volumes_of(path: Path) -> list[Volume]:
    volumes = []
    for part in series_files(path):
        # OpenSlide passes over a file that it cannot use, too. pydicom raises many kinds.
        with suppress(Exception), part.open("rb") as file:
            if volume := _volume(file):
                volumes.append(volume)
    return volumes


def _volume(file: BinaryIO) -> Volume | None:
    import pydicom

    header = pydicom.dcmread(file, stop_before_pixels=True)
    if header.ImageType[2] != "VOLUME":
        return None
    spacing = None
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        measures = header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
        spacing = float(measures.PixelSpacing[1])
    promises_transform = header.PhotometricInterpretation == "YBR_ICT"
    return Volume(
        (header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows),
        (header.Columns, header.Rows),
        spacing,
        header.get("PyramidUID") or None,
        "RESAMPLED" in header.ImageType,
        promises_transform and not has_colour_transform(_first_fragment(file)),
    )


def _first_fragment(file: BinaryIO) -> bytes:
    """Return the first compressed fragment of a file that is positioned at its pixel data."""
    from pydicom import encaps

    file.seek(_PIXEL_DATA_HEADER, 1)
    encaps.parse_basic_offsets(file)
    return next(encaps.generate_fragments(file), b"")
