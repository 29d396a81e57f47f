"""Explanations on disk, a file for each tile. Imports no torch."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.explanation import KINDS, STEADY, Explanation, Ranks, previewed
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import DAMAGED_ARRAYS
from napari_slide2pixel.geometry import Tile

_STEPS = 10_000  # ranks are rounded down, so a threshold of four decimals gives the same mask
_CHANGES, _PREVIEW = "{} changes", "{} preview"
_KEPT_MAPS = 48


def save_explanation(folder: Path, explanation: Explanation) -> None:
    arrays: dict[str, NDArray[np.generic]] = {}
    for kind, ranks in explanation.maps.items():
        steps = (ranks.astype(float) * _STEPS).astype(np.int16)
        # A map is smooth, so the changes from pixel to pixel are small, and pack well.
        changes = np.diff(np.diff(steps, axis=0, prepend=0), axis=1, prepend=0)
        arrays[_CHANGES.format(kind)] = changes.astype(np.int16)
        arrays[_PREVIEW.format(kind)] = previewed(steps)
    if explanation.cells is not None:
        arrays["cells"] = explanation.cells
    with atomic(folder / "{}_{}.npz".format(*explanation.tile)) as draft:
        np.savez_compressed(
            draft, allow_pickle=False, tile=explanation.tile, score=explanation.score, **arrays
        )


def stored_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.npz"))


def load_explanations(
    folder: Path, *, checked: Collection[Tile] | None = ()
) -> dict[Tile, Explanation]:
    """Return a folder's explanations by tile. Their maps are read only when they are used.

    A damaged one is skipped, to be computed again. The files of the `checked` tiles, or with None
    of all, are read to their end for that.
    """
    found = {}
    for path in stored_files(folder):
        with suppress(*DAMAGED_ARRAYS), path.open("rb") as file, np.load(file) as stored:
            tile = Tile(*stored["tile"].tolist())
            if (checked is None or tile in checked) and stored.zip.testzip():
                continue
            kinds = [k for k in (*KINDS, STEADY) if k in stored or _CHANGES.format(k) in stored]
            maps, previews = (_StoredMaps(path, kinds, are_previews=it) for it in (False, True))
            if {*KINDS} <= {*kinds}:
                score, cells = float(stored["score"]), stored.get("cells")
                found[tile] = Explanation(tile, score, maps, cells, previews)
    return found


class _StoredMaps(Mapping[str, Ranks]):
    """The maps in one file, or their previews. Only the previews stay in memory."""

    def __init__(self, path: Path, kinds: list[str], *, are_previews: bool) -> None:
        self._path, self._kinds, self._are_previews = path, kinds, are_previews
        self._written, self._previews = path.stat().st_mtime_ns, dict[str, Ranks]()

    def __len__(self) -> int:
        return len(self._kinds)

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __contains__(self, kind: object) -> bool:
        return kind in self._kinds

    def __getitem__(self, kind: str) -> Ranks:
        if kind not in self._kinds:
            raise KeyError(kind)
        try:
            if not self._are_previews:
                return _full_map(self._path, self._written, kind)
            if kind not in self._previews:
                self._previews[kind] = _preview(self._path, self._written, kind)
        except DAMAGED_ARRAYS as error:
            raise Slide2PixelError(
                f"{self._path} is damaged or gone. Delete it, and explain its tile again."
            ) from error
        return self._previews[kind]


@lru_cache(maxsize=_KEPT_MAPS)
def _full_map(path: Path, written: int, kind: str) -> Ranks:
    with path.open("rb") as file, np.load(file) as stored:
        if kind in stored:  # format version 1 held the steps themselves
            steps = stored[kind]
        else:
            steps = stored[_CHANGES.format(kind)].cumsum(0, np.int16).cumsum(1, np.int16)
    return np.asarray(steps / _STEPS, np.float32)


def _preview(path: Path, written: int, kind: str) -> Ranks:
    with path.open("rb") as file, np.load(file) as stored:
        if (name := _PREVIEW.format(kind)) in stored:
            return np.asarray(stored[name] / _STEPS, np.float32)
    return previewed(_full_map(path, written, kind))
