"""What is kept of each slide for the report's pictures."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.geometry import Box, Mask, Pixels
from napari_slide2pixel.slides.slide import Slide

TILE_FILE, PAIR_FILE, SLIDE_FILE = "tile.npz", "pair.npz", "slide.npz"
_PICTURE_SIDE = 384


@dataclass(frozen=True)
class TileIllustration:
    """A tile's pixels, maps and annotation, for a picture in the report."""

    pixels: Pixels
    ranks: NDArray[np.float16]
    """(maps, side, side)."""
    truth: Mask
    annotated: Mask
    """The annotation, which is the truth unless a segmenter is."""
    score: float


@dataclass(frozen=True)
class PairIllustration:
    """Two overlapping tiles with their masks, for a picture in the report."""

    pixels: NDArray[np.uint8]
    """(2, side, side, 3), as the masks are (2, side, side)."""
    masks: Mask
    shift: tuple[int, int]
    iou: float


@dataclass(frozen=True)
class SlideIllustration:
    """The part of a slide that holds its annotations and outlines, for a picture in the report."""

    pixels: Pixels
    annotated: NDArray[np.float32]
    """(points, 2): the rings as (x, y) in the picture, with a row of NaN between two."""
    outlined: NDArray[np.float32]


Illustration = TypeVar("Illustration", TileIllustration, PairIllustration, SlideIllustration)


def slide_illustration(
    slide: Slide, annotated: shapely.MultiPolygon, outlined: shapely.MultiPolygon
) -> SlideIllustration:
    """Return a picture around two areas, of which at least one is not empty."""
    start, end = shapely.total_bounds([annotated, outlined]).reshape(2, 2)
    reach = max(0.6 * (end - start).max(), _PICTURE_SIDE / 2)
    corners = np.clip((start + end) / 2 + [[-reach], [reach]], 0, (slide.width, slide.height))
    corner, size = corners[0].astype(int), np.ptp(corners.astype(int), axis=0)
    shape = np.ceil(size * _PICTURE_SIDE / size.max()).astype(int)

    def rings(area: shapely.MultiPolygon) -> NDArray[np.float32]:
        points, ring = shapely.get_coordinates(
            shapely.get_rings(shapely.get_parts(area)), return_index=True
        )
        placed: NDArray[np.float32] = ((points - corner) * shape / size - 0.5).astype(np.float32)
        return np.insert(placed, np.flatnonzero(np.diff(ring)) + 1, np.nan, axis=0)

    pixels = slide.read_scaled(Box(*corner.tolist(), *size.tolist()), *shape.tolist())
    return SlideIllustration(pixels, rings(annotated), rings(outlined))


def save_illustration(
    path: Path, illustration: TileIllustration | PairIllustration | SlideIllustration
) -> None:
    with atomic(path) as draft:
        arrays = {field.name: getattr(illustration, field.name) for field in fields(illustration)}
        np.savez_compressed(draft, **arrays)


def load_illustrations(
    folders: Iterable[Path], file: str, kind: type[Illustration], most: int
) -> dict[Path, Illustration]:
    """Return illustrations spread evenly over the slides, so that the best are not picked."""
    paths = [folder / file for folder in folders if (folder / file).exists()]
    found = {}
    for index in np.unique(np.linspace(0, len(paths) - 1, min(most, len(paths))).astype(int)):
        with np.load(paths[index]) as arrays:
            found[paths[index].parent] = kind(**{name: arrays[name][()] for name in arrays})
    return found
