"""The feature cache: one zarr array for each slide content, encoder and grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zarr
from numpy.typing import DTypeLike
from zarr.codecs import Crc32cCodec

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.networks.encoder import Encoder, Features
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.storage import atomic, cache_folder, digest

_RECIPE = 1  # raise it when reading, resampling or encoding gives other features


@dataclass(frozen=True)
class CachedFeatures:
    """Reads from disk each time it is turned into an array."""

    path: Path

    @classmethod
    def of(
        cls, slide: Slide, grid: Sequence[Tile], side: int, encoder: Encoder
    ) -> "CachedFeatures":
        key = digest(_RECIPE, slide.content_hash, encoder.weights.sha256, side, list(grid))
        return cls(cache_folder() / "features" / f"{key[:40]}.zarr")

    def read(self) -> Features | None:
        """Return the features, or None if they are absent or damaged."""
        try:
            features = np.asarray(zarr.open_array(self.path, mode="r")[:])
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return features if np.isfinite(features.sum()) else None

    def write(self, features: Features) -> None:
        with atomic(self.path) as draft:
            zarr.create_array(
                draft,
                data=features,
                chunks=(min(len(features), 1024), features.shape[1]),
                compressors=Crc32cCodec(),
                fill_value=np.nan,  # a lost chunk must not read as plausible zeros
            )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Features:
        if (features := self.read()) is None:
            raise Slide2PixelError(f"{self.path} left the cache while in use. Run again.")
        return np.asarray(features, dtype)
