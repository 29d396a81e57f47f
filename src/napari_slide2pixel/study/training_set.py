"""From a manifest to labelled bags of cached features."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Pixels
from napari_slide2pixel.manifest import (
    Entry,
    doubled_slides,
    labels_of,
    missing_annotations,
    missing_slides,
)
from napari_slide2pixel.networks.card import TrainingSlide
from napari_slide2pixel.networks.encoder import CALIBRATION_TILES, Encoder
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.names import unique_names
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.slides.pixel_size import tile_size_on_slide
from napari_slide2pixel.tables import folded
from napari_slide2pixel.tissue.cache import cached_tissue
from napari_slide2pixel.tissue.grid import tissue_tiles
from napari_slide2pixel.training.bags import Bags
from napari_slide2pixel.training.splits import require_both_classes

Labelled = list[tuple[Entry, int]]


@dataclass(frozen=True)
class TrainingSet:
    bags: Bags
    slides: list[TrainingSlide]
    animals: list[str]
    mpp: float
    left_out: list[str]
    calibration_tiles: list[Pixels]

    def copies(self) -> list[str]:
        """Return a note if files of the same content could reach both training and test."""
        names = defaultdict(list)
        for slide in self.slides:
            names[slide.content_hash].append(slide.name)
        same = [" = ".join(group) for group in names.values() if len(group) > 1]
        note = f"{len(same)} slides have copies, which can flatter the figures: "
        return [note + ", ".join(same[:5])] if same else []


def select_labelled(
    entries: Sequence[Entry], hold_out: Collection[str], positive: str | None
) -> Labelled:
    """Return the slides to train on, after every check that needs no pixels."""
    studies = {folded(entry.study): entry.study for entry in entries if entry.study}
    if unknown := [name for name in hold_out if folded(name) not in studies]:
        raise Slide2PixelError(
            f"There is no study {unknown[0]!r} to hold out. The manifest has: "
            f"{', '.join(studies.values()) or 'none'}."
        )
    held = {studies[folded(name)] for name in hold_out}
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


def build_training_set(
    labelled: Labelled, encoder: Encoder, mpp: float | None, progress: Progress
) -> TrainingSet:
    """Put every slide's features in the cache. A slide that cannot be read is left out."""
    left_out, readable, sizes = [], [], []
    for done, (entry, label) in enumerate(labelled):
        progress("Opening slides", done, len(labelled))
        try:
            sizes.append(entry.open(mpp).require_mpp())
            readable.append((entry, label))
        except Slide2PixelError as error:
            left_out.append(str(error))
    _require_enough([label for _, label in readable], left_out)

    model_mpp = statistics.median_low(sizes)
    names = unique_names((entry.path for entry, _ in readable), {})
    items, slides, animals, sample = [], [], [], []
    for done, (entry, label) in enumerate(readable):
        progress("Slides", done, len(readable))
        try:
            slide = entry.open(mpp)
            size = tile_size_on_slide(str(slide.path), slide.require_mpp(), model_mpp, encoder.side)
            grid = tissue_tiles(slide, cached_tissue(slide, progress), size)
            features = TileFeatures(slide, grid, encoder, Watcher(progress))
            features.of(stage="Reading tiles")
            # Each slide gives its share of the calibration's tiles, whatever their number.
            share = np.diff(np.array([done, done + 1]) * CALIBRATION_TILES // len(readable))[0]
            rows = np.random.default_rng(done).permutation(len(grid))[:share]
            sample += [slide.read_tile(grid[row], encoder.side) for row in rows]
        except Slide2PixelError as error:
            left_out.append(str(error))
            continue
        items.append(features.cache)
        animals.append(folded(entry.columns.get("animal", "")))
        name, content = names[entry.path], slide.content_hash
        slides.append(
            TrainingSlide(name=name, study=entry.study, label=label, content_hash=content)
        )
    progress("Slides", len(readable), len(readable))
    labels = [slide.label for slide in slides]
    _require_enough(labels, left_out)
    return TrainingSet(
        Bags(items, np.array(labels, np.int64)), slides, animals, model_mpp, left_out, sample
    )


def _require_enough(labels: list[int], left_out: list[str]) -> None:
    try:
        require_both_classes(np.array(labels, np.int64))
    except Slide2PixelError as error:
        heading = f"Too few slides are left to train on, as {len(left_out)} could not be used:"
        raise Slide2PixelError("\n".join([heading, *left_out[:10]])) from error
