"""A cache of the tissue masks that have been found."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from napari_slide2pixel.files.cache import note_use
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import DAMAGED_ARRAYS, cache_folder, digest
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.mask import RULE, TissueMask, find_tissue

_READING = 2
"""Raised whenever a file gives other pixels than before, or is refused for a new reason."""


def cached_tissue(slide: Slide, progress: Progress) -> TissueMask:
    key = digest(RULE, _READING, slide.require_mpp(), slide.content_hash)
    path = cache_folder() / "tissue" / f"{key[:40]}.npz"
    note_use(path)
    with suppress(*DAMAGED_ARRAYS):
        return _stored(path)
    tissue = find_tissue(slide, progress=progress)
    with atomic(path) as draft:
        np.savez_compressed(draft, cells=tissue.cells, ink=tissue.ink, step=tissue.step)
    return tissue


@lru_cache(maxsize=1)  # each explained tile asks again, and a large slide's takes 0.15 s to read
def _stored(path: Path) -> TissueMask:
    with path.open("rb") as file, np.load(file) as stored:
        cells, ink = stored["cells"], stored["ink"]
        cells.flags.writeable = ink.flags.writeable = False
        return TissueMask(cells, ink, int(stored["step"]))
