"""From a slide's tiles to their features."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Pixels, Tile
from napari_slide2pixel.networks.encoder import Encoder, Features
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.scoring.cache import CachedFeatures
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.reading import read_tissue_tile

_SAVE_EVERY = 256


def slide_features(
    slide: Slide,
    grid: Sequence[Tile],
    side: int,
    encoder: Encoder,
    progress: Progress,
    on_batch: Callable[[Sequence[Tile], Features], None] = lambda tiles, features: None,
) -> Features:
    """Return the tiles' features, from the cache or else computed and put there."""
    cached = CachedFeatures.of(slide, grid, side, encoder)
    features = cached.read()
    absent: list[int] = np.flatnonzero(np.isnan(features[:, 0])).tolist()
    unsaved: list[int] = []

    def read_batch(start: int) -> list[Pixels]:
        rows = absent[start : start + encoder.batch_size]
        return [read_tissue_tile(slide, grid[row], side) for row in rows]

    def save() -> None:
        rows, unsaved[:] = unsaved[:], []
        if rows:
            cached.add(rows, features[rows])

    try:
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(read_batch, 0)
            for start in range(0, len(absent), encoder.batch_size):
                progress("Reading tiles", start, len(absent))
                rows = absent[start : start + encoder.batch_size]
                pixels, ahead = ahead.result(), reader.submit(read_batch, start + len(rows))
                features[rows] = encoder.features(pixels)
                if not np.isfinite(features[rows]).all():
                    raise Slide2PixelError(f"The weights {encoder.weights.path} give no numbers.")
                unsaved += rows
                on_batch([grid[row] for row in rows], features[rows])
                if len(unsaved) >= _SAVE_EVERY:
                    save()
    finally:
        save()
    return features
