"""A bounded sample of healthy slides' tiles, which teach a segmenter what not to mark."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_slide2pixel.errors import RunError, Slide2PixelError
from napari_slide2pixel.geometry import ceil_div
from napari_slide2pixel.manifests.manifest import SlideEntry
from napari_slide2pixel.models.card import TrainingSlide
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.segmenting.annotated_slides import AnnotatedSlide, tiles_of
from napari_slide2pixel.segmenting.training_tiles import TrainingTile
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.plan import Tiling, plan_slide
from napari_slide2pixel.tissue.reading import require_whole

TILES_PER_ANNOTATED = (2, 1, 2)
"""The most healthy tiles for each annotated one, in training, validation and test."""

Parts = Sequence[Sequence[AnnotatedSlide]]


def split_healthy(
    entries: Sequence[SlideEntry], annotated: Parts, held: set[str], seed: int
) -> list[list[SlideEntry]]:
    """Return the healthy slides that train, validate and test, each part in a random order.

    A slide goes where its study's annotated slides went, and else to training. Training gives up a
    tenth to a validation that has none, and to a test that shares studies with it anyway.
    """
    studies = [{each.slide.study for each in part} for part in annotated]
    places = {study: place for place in (2, 1, 0) for study in studies[place]}
    places |= {"": 0} | dict.fromkeys(held, 2)
    parts: list[list[SlideEntry]] = [[], [], []]
    for row in np.random.default_rng(seed).permutation(len(entries)):
        parts[places.get(entries[row].study, 0)].append(entries[row])
    training, validation, test = parts
    tenth = ceil_div(len(training), 10)
    for part in (validation, test) if studies[0] & studies[2] else (validation,):
        if not part and len(training) > tenth:
            part += [training.pop() for _ in range(tenth)]
    return parts


class HealthySampler:
    """Saves tiles of healthy slides with every pixel as healthy. No scan is taken twice."""

    def __init__(
        self, tiling: Tiling, mpp: float | None, scratch: Path, seed: int, progress: Progress
    ) -> None:
        self._tiling, self._mpp, self._scratch, self._progress = tiling, mpp, scratch, progress
        self._rng, self._taken = np.random.default_rng(seed), set[str]()
        self.faults: list[str] = []

    def sample(self, parts: Sequence[Sequence[SlideEntry]], annotated: Parts) -> Parts:
        """Return each part's slides with their tiles, which are spread evenly over the slides."""
        self._taken |= {each.slide.content_hash for part in annotated for each in part}
        return [
            self._part(entries, factor * len(tiles_of(own)))
            for entries, own, factor in zip(parts, annotated, TILES_PER_ANNOTATED, strict=True)
        ]

    def _part(self, entries: Sequence[SlideEntry], wanted: int) -> list[AnnotatedSlide]:
        slides = []
        for done, entry in enumerate(entries):
            if not wanted:
                break
            self._progress("Reading healthy slides", done, len(entries))
            try:
                if (slide := entry.open(self._mpp)).content_hash in self._taken:
                    continue
                examples = self._tiles(slide, ceil_div(wanted, len(entries) - done))
            except RunError:
                raise
            except Slide2PixelError as error:
                self.faults.append(str(error))
                continue
            self._taken.add(slide.content_hash)
            wanted -= len(examples)
            record = TrainingSlide(
                name=slide.name, study=entry.study, label=0, content_hash=slide.content_hash
            )
            slides.append(AnnotatedSlide(record, examples))
        return slides

    def _tiles(self, slide: Slide, most: int) -> list[TrainingTile]:
        grid, side = (
            plan_slide(slide, self._tiling, progress=self._progress).grid,
            self._tiling.side,
        )
        return [
            TrainingTile.saved(
                self._scratch / f"healthy-{len(self._taken)}-{row}.npy",
                require_whole(slide, grid[row], slide.read_tile(grid[row], side)),
                np.zeros((side, side), np.uint8),
            )
            for row in self._rng.permutation(len(grid))[:most]
        ]
