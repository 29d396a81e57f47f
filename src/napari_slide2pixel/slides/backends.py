"""Which backend reads a slide."""

from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides import suffixes
from napari_slide2pixel.slides.dicom import is_dicom
from napari_slide2pixel.slides.formats import MIRAX_INDEX_FILE, is_zarr
from napari_slide2pixel.slides.scan import Scan


def open_scan(path: Path) -> Scan:
    """Open a file or folder with the backend that reads its format."""
    # Each backend's library is slow to import, and most users need one.
    if path.is_dir():
        if not is_zarr(path):
            raise _no_slide(path)
        from napari_slide2pixel.slides.ome_zarr import open_zarr

        return open_zarr(path)
    suffix = suffixes.known_suffix(path)
    if suffix in suffixes.NOT_READ:
        raise Slide2PixelError(
            f"{path} is in the {suffixes.NOT_READ[suffix]} format, which cannot be read. Export "
            "it as OME-TIFF or SVS, from the scanner's software or from QuPath."
        )
    if suffix in suffixes.PICTURE:
        from napari_slide2pixel.slides.picture import open_picture

        return open_picture(path)
    from napari_slide2pixel.slides.vendor import is_vendor_format, open_vendor

    if suffix in suffixes.VENDOR or is_vendor_format(path) or _is_only_dicom(path):
        return open_vendor(path)
    from napari_slide2pixel.slides.tiff import open_tiff

    return open_tiff(path)


def _is_only_dicom(path: Path) -> bool:
    """Tell whether a file is DICOM and not also TIFF, as some are."""
    with path.open("rb") as file:
        return file.read(2) not in (b"II", b"MM") and is_dicom(path)


def _no_slide(folder: Path) -> Slide2PixelError:
    if MIRAX_INDEX_FILE in (file.name for file in folder.iterdir()):
        return Slide2PixelError(
            f"{folder} is the folder of a 3DHistech MRXS slide, which opens by the file "
            f"{folder.name}.mrxs beside it. Keep the two together."
        )
    return Slide2PixelError(f"{folder} is a folder, not a slide. Choose a file in it.")
