"""From a manifest to labelled bags of cached features."""

import statistics
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.encoders.card import EncoderCard
from napari_slide2pixel.encoders.cells import CELL_PIXELS
from napari_slide2pixel.encoders.encoder import CALIBRATION_TILES, Encoder, encoder_for
from napari_slide2pixel.encoders.weights import Weights
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import cache_folder, digest
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.manifests.manifest import (
    SlideEntry,
    doubled_slides,
    held_studies,
    labels_of,
    missing_annotations,
    missing_slides,
)
from napari_slide2pixel.models.card import TrainingSlide
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.progress import Notify, Progress
from napari_slide2pixel.results.names import unique_names
from napari_slide2pixel.runs.estimate import Work, announce_cost
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.scoring.cache import CachedFeatures
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.scoring.readouts import block_features, pooled_features
from napari_slide2pixel.tissue.plan import Tiling, plan_slide
from napari_slide2pixel.training.bags import Bags
from napari_slide2pixel.training.splits import require_both_classes

Labelled = list[tuple[SlideEntry, int]]


@dataclass(frozen=True)
class TrainingSet:
    """The labelled slides' features, with what training must know of each slide."""

    bags: Bags
    places: list[NDArray[np.int32]]
    """Each slide's tiles, as (column, row) of its grid."""
    slides: list[TrainingSlide]
    animals: list[str]
    mpp: float
    left_out: list[str]
    calibration_tiles: list[Pixels]
    notes: list[str]
    key: str
    """Changes whenever any tile, feature, label or study does."""


def select_labelled(
    entries: Sequence[SlideEntry], hold_out: str | Collection[str], positive: str | None
) -> Labelled:
    """Return the slides to train on, after every check that needs no pixels."""
    held, studies = held_studies(entries, hold_out), any(entry.study for entry in entries)
    labelled = [
        (entry, label)
        for entry, label in zip(entries, labels_of(entries, positive), strict=True)
        if label is not None and entry.study not in held
    ]
    used = [entry for entry, _ in labelled]
    faults = missing_slides(used) + doubled_slides(entries)
    faults += [f"There is no study in {e.where}." for e in used if studies and not e.study]
    if faults:
        raise Slide2PixelError("\n".join(faults + missing_annotations(used)))
    require_both_classes(np.array([label for _, label in labelled], np.int64))
    return labelled


@dataclass(frozen=True)
class _FeatureTask:
    """Puts one slide's features in the cache, on any worker."""

    card: EncoderCard
    weights: Weights
    side: int
    model_mpp: float
    mpp: float | None

    def plan(self, entry: SlideEntry, progress: Progress) -> Work:
        slide = entry.open(self.mpp)
        encoder = encoder_for(self.card, self.weights, self.side)
        cells = self.side // CELL_PIXELS if self.card.cut_before else None
        plan = plan_slide(slide, Tiling(self.side, self.model_mpp, cells=cells), progress=progress)
        readout = block_features(plan, encoder) if cells else pooled_features(encoder)
        return Work(slide, plan.grid, encoder, readout)

    def __call__(
        self, item: tuple[SlideEntry, int], progress: Progress
    ) -> tuple[CachedFeatures, str, list[Pixels], int]:
        """Return the features, the slide's hash, some tiles for int8, and their size."""
        work = self.plan(item[0], progress)
        features = TileFeatures(
            work.slide, work.grid, work.encoder, Watcher(progress), None, work.readout
        )
        features.of(stage="Reading tiles")
        rows = sample_rows(len(work.grid), item[1])
        sample = [work.slide.read_tile(work.grid[row], self.side) for row in rows]
        return features.cache, work.slide.content_hash, sample, work.grid[0].size


def build_training_set(
    labelled: Labelled,
    encoder: Encoder,
    mpp: float | None,
    workers: Workers,
    progress: Progress,
    notify: Notify,
) -> TrainingSet:
    """Put every slide's features in the cache. A slide that cannot be read is left out."""
    left_out, readable, sizes, setting = [], [], [], ""
    for done, (entry, label) in enumerate(labelled):
        progress("Opening slides", done, len(labelled))
        try:
            sizes.append(entry.open(mpp).require_mpp())
            readable.append((entry, label))
        except Slide2PixelError as error:
            left_out.append(str(error))
            setting = error.setting or setting
    _require_enough([label for _, label in readable], left_out, setting)

    model_mpp, entries = statistics.median_low(sizes), [entry for entry, _ in readable]
    assert encoder.weights
    task = _FeatureTask(encoder.card, encoder.weights, encoder.side, model_mpp, mpp)
    announce_cost(entries, task.plan, cache_folder(), workers, notify)
    # Each slide gives its share of the calibration's tiles, whatever their number.
    shares = np.diff(np.arange(len(entries) + 1) * CALIBRATION_TILES // len(entries)).tolist()
    outcomes = {}
    for index, outcome in workers.map(task, list(zip(entries, shares, strict=True))):
        outcomes[index] = outcome
        if workers.are_remote and isinstance(outcome, tuple):
            np.asarray(outcome[0])  # fails now, not at the end, if the cache is not shared

    names = unique_names((entry.path for entry in entries), {})
    items, places, slides, animals, sample = [], [], [], [], []
    labels_of_scan, first_name, copies = defaultdict(set), dict[str, str](), []
    for index, (_, label) in enumerate(readable):
        if isinstance(outcome := outcomes[index], tuple):
            labels_of_scan[outcome[1]].add(label)
    for index, (entry, label) in enumerate(readable):
        if isinstance(outcome := outcomes[index], Slide2PixelError):
            left_out.append(str(outcome))
            continue
        features, content, tiles, size = outcome
        name = names[entry.path]
        if len(labels_of_scan[content]) > 1:
            left_out.append(f"{entry.path} is the same scan as a slide with the other label.")
            continue
        if first_name.setdefault(content, name) != name:
            copies.append(f"{name} = {first_name[content]}")
            continue
        items.append(features)
        places.append(features.corners // size)
        sample += tiles
        animals.append(comparable(entry.columns.get("animal", "")))
        slides.append(
            TrainingSlide(name=name, study=entry.study, label=label, content_hash=content)
        )
    labels = [slide.label for slide in slides]
    _require_enough(labels, left_out)
    note = f"{len(copies)} slides are copies of others, and took no part: {', '.join(copies[:5])}."
    bags = Bags(items, np.array(labels, np.int64))
    key = digest(
        [(each.folder.name, zlib.crc32(each.corners.tobytes())) for each in items],
        [slide.model_dump() for slide in slides],
    )
    notes = [note] if copies else []
    return TrainingSet(bags, places, slides, animals, model_mpp, left_out, sample, notes, key)


def _require_enough(labels: list[int], left_out: list[str], setting: str = "") -> None:
    try:
        require_both_classes(np.array(labels, np.int64))
    except Slide2PixelError as error:
        heading = f"Too few slides are left to train on, as {len(left_out)} could not be used:"
        raise Slide2PixelError("\n".join([heading, *left_out[:10]]), setting) from error
