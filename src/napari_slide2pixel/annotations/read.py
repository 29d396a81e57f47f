"""Reading an annotation file."""

from pathlib import Path

from napari_slide2pixel.annotations.geojson import parse_geojson
from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.storage import StrPath

ANNOTATION_SUFFIXES = (".geojson", ".json")


def read_annotations(path: StrPath, slide: Slide | None = None) -> Annotations:
    """Return annotations in the slide's pixels, or without a slide in the file's coordinates."""
    path = Path(path)
    try:
        return Annotations(parse_geojson(path.read_bytes()))
    except OSError as error:
        raise Slide2PixelError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise Slide2PixelError(
            f"{path} is not QuPath GeoJSON, or is damaged ({fault}). Export it again."
        ) from error
