"""Explanations on disk, a file for each tile. Imports no torch."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.explaining.explanation import KINDS, STEADY, Explanation
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import DAMAGED_ARRAYS
from napari_slide2pixel.geometry import Tile

_STEPS = 10_000  # ranks are rounded down, so a threshold of four decimals gives the same mask


def save_explanation(folder: Path, explanation: Explanation) -> None:
    maps: dict[str, NDArray[np.generic]] = {
        kind: (ranks.astype(float) * _STEPS).astype(np.uint16)
        for kind, ranks in explanation.maps.items()
    }
    if explanation.cells is not None:
        maps["cells"] = explanation.cells
    with atomic(folder / "{}_{}.npz".format(*explanation.tile)) as draft:
        np.savez_compressed(
            draft, allow_pickle=False, tile=explanation.tile, score=explanation.score, **maps
        )


def stored_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.npz"))


def load_explanations(folder: Path) -> dict[Tile, Explanation]:
    """Return a folder's explanations by tile. A damaged one is skipped, to be computed again."""
    found = {}
    for path in stored_files(folder):
        with (
            suppress(*DAMAGED_ARRAYS),
            path.open("rb") as file,
            np.load(file) as stored,
        ):
            kinds = (*KINDS, STEADY) if STEADY in stored else KINDS
            tile = Tile(*stored["tile"].tolist())
            maps = {kind: (stored[kind] / _STEPS).astype(np.float32) for kind in kinds}
            found[tile] = Explanation(tile, float(stored["score"]), maps, stored.get("cells"))
    return found
