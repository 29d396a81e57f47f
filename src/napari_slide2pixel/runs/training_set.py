"""From a manifest to labelled bags of cached features."""

import statistics
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from napari_slide2pixel.encoders.card import EncoderCard
from napari_slide2pixel.encoders.cells import CELL_PIXELS
from napari_slide2pixel.encoders.encoder import CALIBRATION_TILES, Encoder, encoder_for
from napari_slide2pixel.encoders.runtimes.engine import Features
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
from napari_slide2pixel.scoring.readouts import Readout, block_features, pooled_features
from napari_slide2pixel.tissue.plan import SlidePlan, Tiling, plan_slide
from napari_slide2pixel.training import disturbances
from napari_slide2pixel.training.bags import BlockBags
from napari_slide2pixel.training.splits import require_both_classes

Labelled = list[tuple[SlideEntry, int]]


@dataclass(frozen=True)
class TrainingSet:
    """The labelled slides' features, with what training must know of each slide."""

    bags: BlockBags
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
class _Encoded:
    """What comes back of one slide."""

    features: CachedFeatures
    content_hash: str
    calibration_tiles: list[Pixels]
    tile_size: int
    disturbances: list[Features]


@dataclass(frozen=True)
class _FeatureTask:
    """Puts one slide's features in the cache, on any worker."""

    card: EncoderCard
    weights: Weights
    side: int
    model_mpp: float
    mpp: float | None

    def plan(self, entry: SlideEntry, progress: Progress) -> Work:
        plan, encoder = self._prepare(entry, progress)
        return Work(plan.slide, plan.grid, encoder, _readout(plan, encoder))

    def __call__(self, item: tuple[SlideEntry, int, int], progress: Progress) -> _Encoded:
        """Take a slide, with the number of tiles that it gives for int8, and to be disturbed."""
        entry, for_calibration, to_disturb = item
        (plan, encoder), watcher = self._prepare(entry, progress), Watcher(progress)
        slide, grid = plan.slide, plan.grid
        features = TileFeatures(slide, grid, encoder, watcher, None, _readout(plan, encoder))
        rows, moved = features.of(stage="Reading tiles"), []
        if plan.tiling.cells and to_disturb:
            chosen = disturbances.choose_tiles(plan, to_disturb)
            readout = disturbances.disturbed_blocks(plan, encoder)
            copies = TileFeatures(slide, [grid[n] for n in chosen], encoder, watcher, None, readout)
            moved = disturbances.changes(rows[chosen], copies.of(stage="Disturbing tiles"))
        sample = [
            slide.read_tile(grid[n], self.side) for n in sample_rows(len(grid), for_calibration)
        ]
        return _Encoded(features.cache, slide.content_hash, sample, plan.size, moved)

    def _prepare(self, entry: SlideEntry, progress: Progress) -> tuple[SlidePlan, Encoder]:
        cells = self.side // CELL_PIXELS if self.card.cut_before else None
        tiling = Tiling(self.side, self.model_mpp, cells=cells)
        plan = plan_slide(entry.open(self.mpp), tiling, progress=progress)
        return plan, encoder_for(self.card, self.weights, self.side)


def _readout(plan: SlidePlan, encoder: Encoder) -> Readout:
    return block_features(plan, encoder) if plan.tiling.cells else pooled_features(encoder)


def _shares(total: int, slides: int) -> list[int]:
    """Divide some tiles evenly among slides, whatever their number."""
    return list(map(int, np.diff(np.arange(slides + 1) * total // slides)))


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
    shares = (_shares(total, len(entries)) for total in (CALIBRATION_TILES, disturbances.COPIES))
    outcomes = {}
    for index, outcome in workers.map(task, list(zip(entries, *shares, strict=True))):
        outcomes[index] = outcome
        if workers.are_remote and isinstance(outcome, _Encoded):
            np.asarray(outcome.features)  # fails now, not at the end, if the cache is not shared

    names = unique_names((entry.path for entry in entries), {})
    items, places, moved, slides, animals, sample = [], [], [], [], [], []
    labels_of_scan, first_name, copies = defaultdict(set), dict[str, str](), []
    for index, (_, label) in enumerate(readable):
        if isinstance(outcome := outcomes[index], _Encoded):
            labels_of_scan[outcome.content_hash].add(label)
    for index, (entry, label) in enumerate(readable):
        if isinstance(outcome := outcomes[index], Slide2PixelError):
            left_out.append(str(outcome))
            continue
        features, content = outcome.features, outcome.content_hash
        name = names[entry.path]
        if len(labels_of_scan[content]) > 1:
            left_out.append(f"{entry.path} is the same scan as a slide with the other label.")
            continue
        if first_name.setdefault(content, name) != name:
            copies.append(f"{name} = {first_name[content]}")
            continue
        items.append(features)
        places.append(features.corners // outcome.tile_size)
        moved.append(outcome.disturbances)
        sample += outcome.calibration_tiles
        animals.append(comparable(entry.columns.get("animal", "")))
        slides.append(
            TrainingSlide(name=name, study=entry.study, label=label, content_hash=content)
        )
    labels = [slide.label for slide in slides]
    _require_enough(labels, left_out)
    note = f"{len(copies)} slides are copies of others, and took no part: {', '.join(copies[:5])}."
    bags = BlockBags(items, np.array(labels, np.int64), places, moved)
    key = digest(
        [(each.folder.name, zlib.crc32(each.corners.tobytes())) for each in items],
        [slide.model_dump() for slide in slides],
    )
    notes = [note] if copies else []
    return TrainingSet(bags, slides, animals, model_mpp, left_out, sample, notes, key)


def _require_enough(labels: list[int], left_out: list[str], setting: str = "") -> None:
    try:
        require_both_classes(np.array(labels, np.int64))
    except Slide2PixelError as error:
        heading = f"Too few slides are left to train on, as {len(left_out)} could not be used:"
        raise Slide2PixelError("\n".join([heading, *left_out[:10]]), setting) from error
