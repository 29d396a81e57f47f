"""One tile for each slide, kept whole for the report's pictures."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.geometry import Mask, Pixels
from napari_slide2pixel.storage import atomic

TILE_EXAMPLE, PAIR_EXAMPLE = "tile.npz", "pair.npz"


@dataclass(frozen=True)
class TileExample:
    pixels: Pixels
    ranks: NDArray[np.float16]
    """(maps, side, side)."""
    truth: Mask
    annotated: Mask
    """The annotation, which is the truth unless a segmenter is."""
    score: float


@dataclass(frozen=True)
class PairExample:
    pixels: NDArray[np.uint8]
    """(2, side, side, 3), as the masks are (2, side, side)."""
    masks: Mask
    shift: tuple[int, int]
    iou: float


Example = TypeVar("Example", TileExample, PairExample)


def save_example(path: Path, example: TileExample | PairExample) -> None:
    with atomic(path) as draft:
        arrays = {field.name: getattr(example, field.name) for field in fields(example)}
        np.savez_compressed(draft, **arrays)


def load_examples(
    folders: Iterable[Path], file: str, kind: type[Example], most: int
) -> dict[Path, Example]:
    """Return examples spread evenly over the slides, which keeps anyone from picking the best."""
    paths = [folder / file for folder in folders if (folder / file).exists()]
    found = {}
    for index in np.unique(np.linspace(0, len(paths) - 1, min(most, len(paths))).astype(int)):
        with np.load(paths[index]) as arrays:
            found[paths[index].parent] = kind(**{name: arrays[name][()] for name in arrays})
    return found
