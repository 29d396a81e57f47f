"""The tiles that hold an annotation, kept on disk with their labels while a segmenter trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.annotations.class_names import means_healthy
from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.geometry import Pixels, Tile
from napari_slide2pixel.segmenting.macenko import Stains, find_stains, normalise_stains

UNANNOTATED = 255

Labels = NDArray[np.uint8]


@dataclass(frozen=True)
class TrainingTile:
    """An annotated tile and its labels, kept in a file during training."""

    path: Path
    stains: Stains | None

    @classmethod
    def saved(cls, path: Path, pixels: Pixels, labels: Labels) -> "TrainingTile":
        with atomic(path) as draft:
            np.save(draft, np.dstack([pixels, labels]))
        return cls(path, find_stains(pixels))

    def read(self) -> tuple[Pixels, Labels]:
        planes = np.load(self.path)
        return planes[..., :3], planes[..., 3]

    def normalise(self, reference: Stains) -> None:
        pixels, labels = self.read()
        self.saved(self.path, normalise_stains(pixels, reference), labels)


def labels_in(annotations: Annotations, tile: Tile, side: int, classes: Sequence[str]) -> Labels:
    """Return the annotated class of each pixel of a tile.

    Where areas overlap the smaller shows, as a mitosis does inside an outlined lobule. Where both
    fill the tile, the lesion shows.
    """
    places = {comparable(name): place for place, name in enumerate(classes)}
    masks = [
        (
            places.get(comparable(name), 0),
            annotations.mask(*tile.box, classes=name, shape=(side, side)),
        )
        for name in annotations.classes
        if means_healthy(name) or comparable(name) in places
    ]
    labels = np.full((side, side), UNANNOTATED, np.uint8)
    for label, mask in sorted(masks, key=lambda pair: (-pair[1].sum(), pair[0])):
        labels[mask] = label
    return labels


def as_trained(labels: Labels) -> NDArray[np.int64]:
    """Return labels as training uses them, with unannotated pixels as healthy."""
    return np.where(labels == UNANNOTATED, 0, labels).astype(np.int64)
