"""The feature cache: a folder for each slide content, encoder and tile size.

It holds zarr arrays that are only ever added, so a stopped run or a corrected tissue mask costs
only the tiles that are new.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import zarr
from numpy.typing import DTypeLike, NDArray
from zarr.codecs import BloscCodec, Crc32cCodec

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.errors import RunError
from napari_slide2pixel.files.cache import note_use
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import cache_folder, digest
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.scoring.readouts import Readout
from napari_slide2pixel.slides.slide import Slide

RECIPE = 2  # raise it when reading, resampling or encoding gives other features
_LAYOUT = 2
_CORNER_WORDS, _LOST = 4, 0xFFFF


@dataclass(frozen=True, eq=False)
class CachedFeatures:
    """The features of some tiles. Reads from disk each time it is turned into an array."""

    folder: Path
    corners: NDArray[np.int32]
    width: int
    dtype: type[np.floating] = np.float32

    @classmethod
    def of(
        cls,
        slide: Slide,
        grid: Sequence[Tile],
        encoder: Encoder,
        readout: Readout,
        screen: object = None,
    ) -> "CachedFeatures":
        """Return the cache for what is read out of an encoder on a slide's tiles.

        `screen` names a low-precision engine, whose features are kept apart from the exact ones.
        """
        source = (slide.content_hash, encoder.card.key, encoder.side, grid[0].size, readout.key)
        folder = cache_folder() / ("features" if screen is None else "screened")
        corners = np.array(grid, np.int32)[:, :2].copy()
        key = digest(RECIPE, _LAYOUT, source, screen)[:40]
        return cls(folder / key, corners, readout.width, readout.dtype)

    def at(self, rows: NDArray[np.intp]) -> "CachedFeatures":
        """Return the cache of only some of its tiles."""
        return replace(self, corners=self.corners[rows])

    def read(self) -> Features:
        """Return the features, with NaN for each tile that is absent or damaged."""
        features: Features = np.full((len(self.corners), self.width), np.nan, self.dtype)
        note_use(self.folder)
        wanted = {(x, y): row for row, (x, y) in enumerate(self.corners.tolist())}
        least, most = self.corners.min(axis=0), self.corners.max(axis=0)
        for path in sorted(self.folder.glob("[!.]*.zarr")):
            try:
                start, end = np.array(path.stem.split("_")[1:], int).reshape(2, 2)
                if (start > most).any() or (end < least).any():
                    continue
                part = np.asarray(zarr.open_array(path, mode="r")[:])
            except (OSError, ValueError, KeyError, TypeError):
                continue
            corners, values = np.split(part, [_CORNER_WORDS], axis=1)
            for (x, y), own in zip(corners.view(np.int32).tolist(), values, strict=True):
                if (x, y) in wanted:
                    features[wanted[x, y]] = own.view(self.dtype)
        return features

    def add(self, rows: Sequence[int], features: Features) -> None:
        # Each row starts with its tile's corner, under the same checksum. A lost chunk is NaN.
        corners = self.corners[list(rows)]
        part = np.hstack([corners.view(np.uint16), features.view(np.uint16)])
        # The name says where the tiles lie, so that asking for a few does not read them all.
        name = "_".join(map(str, [uuid.uuid4().hex, *corners.min(axis=0), *corners.max(axis=0)]))
        codecs = [BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()]
        with atomic(self.folder / f"{name}.zarr") as draft:
            zarr.create_array(
                draft, data=part, chunks=part.shape, compressors=codecs, fill_value=_LOST
            )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Features:
        if np.isnan((features := self.read())[:, 0]).any():
            raise RunError(
                f"Features are missing from {self.folder}. Run again; on a cluster, with a cache "
                "that all machines share.",
                "cache",
            )
        return np.asarray(features, dtype)
