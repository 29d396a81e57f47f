"""Peak memory of training on cached features, for some slides and for ten times as many.

python benchmarks/training_memory.py
"""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import napari_slide2pixel as s2p
from napari_slide2pixel.scoring.cache import CachedFeatures

SLIDES, TILES = 20, 500


def peak_megabytes(slides: int) -> int:
    rng, labels = np.random.default_rng(0), np.arange(slides) % 2
    with tempfile.TemporaryDirectory() as folder:
        corners = np.arange(2 * TILES, dtype=np.int32).reshape(-1, 2)
        bags = [CachedFeatures(Path(folder, str(number)), corners) for number in range(slides)]
        for bag, label in zip(bags, labels, strict=True):
            features = rng.random((TILES, 2048), np.float32)
            features[0] += label
            bag.add(range(TILES), features)
        s2p.fit_head(bags, labels, head="mlp")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        few, many = pool.map(peak_megabytes, (SLIDES, 10 * SLIDES))
    print(f"{SLIDES} slides: {few} MB; {10 * SLIDES} slides: {many} MB; ratio {many / few:.2f}")
