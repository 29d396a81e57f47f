"""One tile for each slide, kept whole for the report's pictures."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.geometry import Mask, Pixels

TILE_FILE, PAIR_FILE = "tile.npz", "pair.npz"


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


Illustration = TypeVar("Illustration", TileIllustration, PairIllustration)


def save_illustration(path: Path, illustration: TileIllustration | PairIllustration) -> None:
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
