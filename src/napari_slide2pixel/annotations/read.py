"""Reading an annotation file, whose content says what format it has."""

import gzip
import warnings
import zlib
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import ParseError

from shapely.errors import ShapelyError

from napari_slide2pixel.annotations.asap import parse_asap
from napari_slide2pixel.annotations.file_names import is_named_for_another
from napari_slide2pixel.annotations.frames import Frame, placement_on
from napari_slide2pixel.annotations.geojson import on_plane, parse_geojson
from napari_slide2pixel.annotations.imagescope import parse_imagescope
from napari_slide2pixel.annotations.mask_files import PNG_START, TIFF_STARTS
from napari_slide2pixel.annotations.masks import read_mask
from napari_slide2pixel.annotations.ndpa import parse_ndpa
from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.annotations.xml import parse_xml
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import StrPath
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.slides.slide import Slide

ANNOTATION_SUFFIXES = (
    ".geojson",
    ".json",
    ".geojson.gz",
    ".json.gz",
    ".xml",
    ".ndpa",
    ".annotations",
)
MASK_SUFFIXES = (".png", ".tif", ".tiff")
MOST_BYTES = 500 * 10**6
MOST_VERTICES = 10**7

_FAULTS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, ShapelyError)
_FORMATS = "GeoJSON, DSA JSON, ASAP, ImageScope or HALO XML, NDPA, or a PNG or TIFF mask"
_LEADING_BYTES = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte order marks and space, in any Unicode


def read_annotations(
    path: StrPath, slide: Slide | None = None, *, cropped: bool | None = None
) -> Annotations:
    """Read an annotation file or a mask image. Its content tells which format it has.

    Args:
        path: GeoJSON, DSA JSON, ASAP, ImageScope or HALO XML, NDPA, or a PNG or TIFF mask.
        slide: The slide that was annotated. Without it, the shapes stay in the file's coordinates.
        cropped: Whether QuPath cropped the slide to its scanned part. By default `slide.cropped`.

    Returns:
        The annotations, in the slide's level-0 pixels.

    Raises:
        Slide2PixelError: The file is missing, damaged, past a limit or of another format.

    Warns:
        UserWarning: The file is named for another slide, or has shapes outside the slide or on
            other focal planes.
    """
    annotations, notes = read_with_notes(Path(path), slide, cropped=cropped)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return annotations


def read_with_notes(
    path: Path, slide: Slide | None, *, cropped: bool | None = None
) -> tuple[Annotations, list[str]]:
    """Return what `read_annotations` does, and the sentences that it warns with."""
    regions, frame, notes = _read_plane(path, slide.plane if slide else 0)
    if slide is None:
        if frame == "stage":
            raise Slide2PixelError(f"{path} needs its NDPI slide, which says where it lies.")
        return Annotations(regions), notes
    annotations = Annotations(map(placement_on(slide, frame, cropped=cropped).region, regions))
    if note := other_slide_note(path, slide):
        notes.append(note)
    if note := annotations.stray_note(slide.bounds):
        notes.append(f"{path}: {note}")
    return annotations, notes


def other_slide_note(annotation_path: Path, slide: Slide) -> str:
    """Return a sentence if a file is plainly named for another slide."""
    if not is_named_for_another(annotation_path, slide):
        return ""
    return f"{annotation_path.name} is named for another slide than {slide.path.name}."


def read_regions(path: Path, plane: int = 0) -> tuple[list[Region], Frame]:
    """Return a file's regions in its own coordinates, and which those are.

    `plane` is the slide's focal plane. It counts where a file has shapes on several.
    """
    regions, frame, notes = _read_plane(path, plane)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return regions, frame


def classes_in(paths: Iterable[Path]) -> list[str]:
    """Return the classes of the areas in some files, on any plane, each in its first spelling."""
    names: dict[str, str] = {}
    for path in paths:
        for name in Annotations(_read_all(path)[0]).classes:
            names.setdefault(comparable(name), name)
    return sorted(names.values())


def _read_plane(path: Path, plane: int) -> tuple[list[Region], Frame, list[str]]:
    everywhere, frame = _read_all(path)
    regions = on_plane(everywhere, plane)
    others = len(everywhere) - len(regions)
    note = f"{path}: {others} of {len(everywhere)} shapes lie on other planes and are left out."
    return regions, frame, [note] if others else []


def _read_all(path: Path) -> tuple[list[Region], Frame]:
    try:
        with path.open("rb") as file:
            if file.read(4) in (PNG_START, *TIFF_STARTS):
                return read_mask(path)
        if not (data := _bytes_within_limits(path).lstrip()):
            raise Slide2PixelError(f"{path} is empty. Export it again.")
        if data[:1024].lstrip(_LEADING_BYTES).startswith(b"<"):
            return _xml_regions(path, data)
        return parse_geojson(data), "qupath"
    except UnicodeDecodeError as error:
        raise Slide2PixelError(
            f"{path} is not text in UTF-8, nor a PNG or TIFF mask. Save it as one of these."
        ) from error
    except RecursionError as error:
        raise Slide2PixelError(f"{path} is nested too deeply to be annotations.") from error
    except (*_FAULTS, ParseError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise Slide2PixelError(
            f"{path} is damaged or of another format ({fault}). Export it again, as {_FORMATS}."
        ) from error
    except OSError as error:
        raise Slide2PixelError(f"Cannot read {path}: {error.strerror}.") from error


def _xml_regions(path: Path, data: bytes) -> tuple[list[Region], Frame]:
    root = parse_xml(path, data)
    match root.tag:
        case "ASAP_Annotations":
            return parse_asap(root), "scan"
        case "Annotations" if not len(root) or root.find("Annotation") is not None:
            return parse_imagescope(root), "scan"
        case "annotations" if not len(root) or root.find("ndpviewstate") is not None:
            return parse_ndpa(root), "stage"
        case "annotations" if root.find("version") is not None:
            kind = "CVAT's XML"
        case _:
            kind = f"XML that starts with <{root.tag}>"
    raise Slide2PixelError(
        f"{path} is {kind}, which is not a format that is read. Export it as {_FORMATS}."
    )


def _bytes_within_limits(path: Path) -> bytes:
    """Count in pieces first, so that a file past a limit never fills the memory."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        size = openings = commas = 0
        while piece := file.read(2**22):
            size += len(piece)
            openings += sum(map(piece.count, (b"[", b"{", b"<")))
            commas += piece.count(b",")
            if size > MOST_BYTES:
                raise Slide2PixelError(f"{path} is past the limit of {MOST_BYTES // 10**6} MB.")
            if max(openings, commas // 3) > MOST_VERTICES:
                raise Slide2PixelError(f"{path} is past the limit of {MOST_VERTICES:,} vertices.")
        file.seek(0)
        return file.read()
