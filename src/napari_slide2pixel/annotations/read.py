"""Reading an annotation file, whose content says what format it has."""

import gzip
import warnings
import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from shapely.errors import ShapelyError

from napari_slide2pixel.annotations.asap import parse_asap
from napari_slide2pixel.annotations.file_names import is_named_for_another
from napari_slide2pixel.annotations.frames import Frame, placement_on
from napari_slide2pixel.annotations.geojson import parse_geojson
from napari_slide2pixel.annotations.imagescope import parse_imagescope
from napari_slide2pixel.annotations.ndpa import parse_ndpa
from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.annotations.xml import parse_xml
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.storage import StrPath
from napari_slide2pixel.text import decoded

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


def read_annotations(
    path: StrPath, slide: Slide | None = None, *, cropped: bool | None = None
) -> Annotations:
    """Return annotations in the slide's pixels, or without a slide in the file's coordinates.

    Pass `cropped=False` for GeoJSON from a QuPath project that did not crop the slide to its
    scanned bounds. Annotations that miss the slide raise a warning.
    """
    regions, frame = read_regions(Path(path))
    if slide is None:
        if frame == "stage":
            raise Slide2PixelError(f"{path} needs its NDPI slide, which says where it lies.")
        return Annotations(regions)
    annotations = Annotations(map(placement_on(slide, frame, cropped=cropped).region, regions))
    if note := other_slide_note(Path(path), slide):
        warnings.warn(note, stacklevel=2)
    if note := annotations.stray_note(slide.bounds):
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return annotations


def other_slide_note(annotation_path: Path, slide: Slide) -> str:
    """Return a sentence if a file is plainly named for another slide."""
    if not is_named_for_another(annotation_path, slide):
        return ""
    return f"{annotation_path.name} is named for another slide than {slide.path.name}."


def read_regions(path: Path) -> tuple[list[Region], Frame]:
    """Return a file's regions in its own coordinates, and which those are."""
    try:
        text = decoded(_bytes_within_limits(path)).lstrip()
        if not text.startswith("<"):
            return parse_geojson(text), "qupath"
        root = parse_xml(text)
        match root.tag:
            case "ASAP_Annotations":
                return parse_asap(root), "scan"
            case "Annotations":
                return parse_imagescope(root), "scan"
            case "annotations":
                return parse_ndpa(root), "stage"
        raise ValueError(f"it starts with <{root.tag}>")
    except DefusedXmlException as error:
        raise Slide2PixelError(f"{path} declares XML entities, which are not read.") from error
    except RecursionError as error:
        raise Slide2PixelError(f"{path} is nested too deeply to be annotations.") from error
    except (*_FAULTS, ParseError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise Slide2PixelError(
            f"{path} is not QuPath GeoJSON, ASAP XML, ImageScope XML or NDPA, or is damaged "
            f"({fault}). Export it again."
        ) from error
    except OSError as error:
        raise Slide2PixelError(f"Cannot read {path}: {error.strerror}.") from error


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
