"""How far a slide's features, or a focus's, lie from those that a model was trained on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors.numpy import load_file, save

from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.lesions import joined, part_of

SAMPLE_TILES = 32
PEAKS = 8
"""The most places of one training slide that are kept to judge foci by."""
_KEPT_TILES = 1000
_FENCE = 3  # Tukey's, for values that are far out

Parts = Sequence[NDArray[np.intp]]


def sample_rows(count: int, size: int = SAMPLE_TILES) -> NDArray[np.intp]:
    """Return the tiles that stand for a slide. They are always computed exactly."""
    return np.sort(np.random.default_rng(0).permutation(count)[:size])


@dataclass(frozen=True, eq=False)
class _Known:
    """Some features from training, at unit length, and the distance beyond which one is strange."""

    directions: NDArray[np.float16]
    limit: float

    @classmethod
    def of(
        cls, kept: Mapping[int, Features], parts: Parts, probes: Mapping[int, Features]
    ) -> "_Known":
        """Set the limit by each slide's probes' distance to what is kept of the other parts."""
        directions = _unit(np.vstack(list(kept.values())))
        owners = np.repeat(list(kept), list(map(len, kept.values())))
        distances: list[float] = []
        for part in parts:
            others = directions[~np.isin(owners, part)]
            distances += [_distance(probes[n], others) for n in probes.keys() & set(part.tolist())]
        lower, upper = np.percentile(distances, (25, 75))
        limit = max(float(upper + _FENCE * (upper - lower)), 1e-6)
        return cls(directions.astype(np.float16), limit)

    def strangeness(self, sample: Features) -> float:
        return _distance(sample, self.directions.astype(np.float32)) / self.limit


@dataclass(frozen=True, eq=False)
class FamiliarTiles:
    """What a model has seen: typical tiles, and the places that scored highest on its slides."""

    typical: _Known
    peaks: _Known | None
    """None in a model of format version 1."""

    @classmethod
    def of(
        cls,
        bags: Sequence[ArrayLike],
        peaks: Sequence[ArrayLike],
        labels: NDArray[np.int64],
        parts: Parts,
        progress: Progress,
    ) -> "FamiliarTiles":
        """Sample each slide's tiles, and its `peaks`: its highest places' features, best first."""
        tiles, samples, highest = {}, {}, {}
        chosen, each = (
            sample_rows(len(bags), _KEPT_TILES).tolist(),
            ceil_div(_KEPT_TILES, len(bags)),
        )
        for done, index in enumerate(chosen):
            progress("Sampling the training tiles", done, len(chosen))
            bag = np.asarray(bags[index])
            tiles[index] = bag[sample_rows(len(bag), each)]
            samples[index] = bag[sample_rows(len(bag), min(SAMPLE_TILES, 8 * each))]
            highest[index] = np.asarray(peaks[index])[: each if labels[index] else 1]
        lesions = {index: own[:1] for index, own in highest.items() if labels[index]}
        return cls(_Known.of(tiles, parts, samples), _Known.of(highest, parts, lesions or highest))

    @classmethod
    def load(cls, path: Path, place: int) -> "FamiliarTiles":
        arrays = part_of(load_file(path), place)
        peaks = _Known(arrays["peaks"], arrays["peak_limit"].item()) if "peaks" in arrays else None
        return cls(_Known(arrays["directions"], arrays["limit"].item()), peaks)

    @property
    def arrays(self) -> dict[str, NDArray[np.floating]]:
        arrays = {"directions": self.typical.directions, "limit": np.array([self.typical.limit])}
        if self.peaks:
            arrays |= {"peaks": self.peaks.directions, "peak_limit": np.array([self.peaks.limit])}
        return arrays

    def strangeness(self, sample: Features, fullness: float) -> float:
        """Return a slide's distance as a share of the limit: above 1 it is unfamiliar.

        `fullness` is the share of the sampled tiles that is tissue. A mean over less of it, as in a
        needle core, lies farther from any other by chance.
        """
        return self.typical.strangeness(sample) * math.sqrt(fullness)

    def are_strange(self, peaks: Features) -> NDArray[np.bool_]:
        """Tell which of a slide's high-scoring places are unlike any such place in training."""
        if not (self.peaks and len(peaks)):
            return np.zeros(len(peaks), bool)
        return _distances(peaks, self.peaks.directions.astype(np.float32)) > self.peaks.limit


def familiar_bytes(parts: Sequence[FamiliarTiles]) -> bytes:
    """Return the file that holds what was seen in training each lesion."""
    return save(joined([part.arrays for part in parts]))


def _distances(sample: Features, directions: Features) -> Features:
    """Return the cosine distance from each row to the nearest that is known."""
    return np.asarray(1 - (_unit(sample) @ directions.T).max(axis=1))


def _distance(sample: Features, directions: Features) -> float:
    """Return the rows' median distance, which a lesion or a fold does not move."""
    return float(np.median(_distances(sample, directions)))


def _unit(features: Features) -> Features:
    return np.asarray(features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-12))
