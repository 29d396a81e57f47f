"""Peak memory of training on cached features, for some slides and for ten times as many.

python benchmarks/training_memory.py
"""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import napari_slide2pixel as s2p
from napari_slide2pixel.models.windows import BLOCKS
from napari_slide2pixel.progress import no_progress
from napari_slide2pixel.scoring.cache import CachedFeatures
from napari_slide2pixel.training.bags import BlockBags
from napari_slide2pixel.training.cells import fit_cells

SLIDES, TILES = 20, 144
PLACES = np.array(list(np.ndindex(12, 12)), np.int32)
ROWS = {"mlp": (2048, np.float32), "cells": (BLOCKS**2 * 1025, np.float16)}


def peak_megabytes(head: str, slides: int) -> int:
    rng, labels, (width, dtype) = np.random.default_rng(0), np.arange(slides) % 2, ROWS[head]
    with tempfile.TemporaryDirectory() as folder:
        bags = [CachedFeatures(Path(folder, str(n)), PLACES, width, dtype) for n in range(slides)]
        for bag, label in zip(bags, labels, strict=True):
            features = rng.random((TILES, width), np.float32)
            features[0] += label
            if head == "cells":
                features[:, : BLOCKS**2] = 1  # all of each block is examined
            bag.add(range(TILES), features.astype(dtype))
        if head == "cells":
            parts = np.array_split(np.arange(slides), 5)
            fit_cells(
                BlockBags(bags, labels, [PLACES] * slides, [[]] * slides),
                parts,
                32,
                0.9,
                no_progress,
            )
        else:
            s2p.fit_head(bags, labels, head="mlp")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for head in ROWS:
            few, many = pool.map(peak_megabytes, [head] * 2, (SLIDES, 10 * SLIDES))
            print(f"{head}: {few} MB, and {many} MB for ten times the slides: {many / few:.2f}")
