"""From a slide's tiles to their features."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Pixels, Tile
from napari_slide2pixel.networks.encoder import FEATURES, Encoder, Features
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.scoring.cache import CachedFeatures
from napari_slide2pixel.slides.slide import Slide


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
    if (found := cached.read()) is not None:
        return found

    def read_batch(start: int) -> list[Pixels]:
        return [slide.read_tile(tile, side) for tile in grid[start : start + encoder.batch_size]]

    features = np.empty((len(grid), FEATURES), np.float32)
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(read_batch, 0)
        for start in range(0, len(grid), encoder.batch_size):
            progress("Reading tiles", start, len(grid))
            batch = slice(start, start + encoder.batch_size)
            pixels, ahead = ahead.result(), reader.submit(read_batch, batch.stop)
            features[batch] = encoder.features(pixels)
            on_batch(grid[batch], features[batch])
    if not np.isfinite(features.sum()):
        raise Slide2PixelError(f"The encoder's weights, {encoder.weights.path}, give no numbers.")
    cached.write(features)
    progress("Reading tiles", len(grid), len(grid))
    return features
