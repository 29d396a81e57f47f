"""From labelled slides to bags of cached features."""

import statistics
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_slide2pixel.encoders.card import Calibration
from napari_slide2pixel.encoders.encoder import CALIBRATION_TILES, Encoder
from napari_slide2pixel.encoders.first_look import first_look_card, first_look_encoder, shrunk
from napari_slide2pixel.encoders.runtimes.engine import give_memory_back
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import cache_folder, digest
from napari_slide2pixel.files.text import comparable
from napari_slide2pixel.models.card import FirstLookCard, ModelCard, TrainingSlide
from napari_slide2pixel.models.windows import TileIndices
from napari_slide2pixel.progress import FIRST_LOOK_STAGE, Notify, Progress
from napari_slide2pixel.results.names import unique_names
from napari_slide2pixel.runs.estimate import announce_cost
from napari_slide2pixel.runs.feature_task import Encoded, FeatureTask, Glance, Order
from napari_slide2pixel.runs.training_slides import Labelled, require_learnable
from napari_slide2pixel.runs.workers import Workers
from napari_slide2pixel.scoring.cache import CachedFeatures
from napari_slide2pixel.training import disturbances
from napari_slide2pixel.training.bags import BlockBags, Indices
from napari_slide2pixel.training.figures import SlideLabels
from napari_slide2pixel.training.marks import Marks
from napari_slide2pixel.training.nomination import nominate, ordinary_tiles
from napari_slide2pixel.training.splits import FOLDS, split_slides


@dataclass(frozen=True)
class Member:
    """One slide of a training set."""

    slide: TrainingSlide
    labelled: Labelled
    marks: Sequence[Marks | None]
    """For each lesion, if a reader has worked on the slide."""
    pair: tuple[CachedFeatures, CachedFeatures] | None
    """The first look's features and the exact ones, of the tiles that have both."""


@dataclass(frozen=True)
class TrainingSet:
    """The labelled slides' features, with what training must know of each slide."""

    bags: BlockBags
    members: list[Member]
    mpp: float
    left_out: list[str]
    calibration: Calibration | None
    task: FeatureTask
    notes: list[str]
    key: str
    """Changes whenever any tile, feature, label or study does."""


def known_for(
    slides: Sequence[Labelled], place: int
) -> tuple[Indices, SlideLabels, list[str], list[str]]:
    """Return the slides that have a label for a lesion: their indices, labels, studies, animals."""
    known = [n for n, each in enumerate(slides) if each.labels[place] is not None]
    return (
        np.array(known, np.intp),
        np.array([slides[n].labels[place] for n in known], np.int64),
        [slides[n].entry.study for n in known],
        [comparable(slides[n].entry.columns.get("animal", "")) for n in known],
    )


@dataclass(frozen=True)
class Reading:
    """How the slides are read: by which encoder, and at which pixel size.

    Attributes:
        mpp: The slides' pixel size, in the place of the files' own.
        train_mpp: The pixel size to train at. By default the slides' usual one, or `finest_mpp`.
        like: The card of an earlier model with this encoder, whose calibrations still serve.
    """

    encoder: Encoder
    mpp: float | None = None
    train_mpp: float | None = None
    finest_mpp: float = 0
    like: ModelCard | None = None


def build_training_set(
    labelled: Sequence[Labelled],
    lesions: Sequence[str],
    reading: Reading,
    workers: Workers,
    progress: Progress,
    notify: Notify,
) -> TrainingSet:
    """Put every slide's features in the cache. A slide that cannot be read is left out."""
    left_out, readable, sizes, setting, encoder = [], [], [], "", reading.encoder
    for done, each in enumerate(labelled):
        progress("Opening slides", done, len(labelled))
        try:
            sizes.append(each.entry.open(reading.mpp).require_mpp())
            readable.append(each)
        except Slide2PixelError as error:
            left_out.append(str(error))
            setting = error.setting or setting
    _require_enough(readable, lesions, left_out, setting)

    model_mpp = reading.train_mpp or max(statistics.median_low(sizes), reading.finest_mpp)
    assert encoder.weights
    task = FeatureTask(encoder.card, encoder.weights, encoder.side, model_mpp, reading.mpp)
    calibration, look = _calibrated(task, readable, reading, workers)
    task, entries = replace(task, look=look), [each.entry for each in readable]
    announce_cost(entries, task.work, cache_folder(), workers, notify)
    found = dict(workers.map(task.glance, entries, FIRST_LOOK_STAGE)) if look else {}
    glances = {n: own for n, own in sorted(found.items()) if isinstance(own, Glance)}
    if look:  # nominating needs their memory
        first_look_encoder(look.encoder, encoder).rest()
        encoder.rest()
    chosen = _chosen_tiles(readable, lesions, glances, encoder.cells or 0, progress, notify)
    give_memory_back()
    if not chosen and any(own.is_large for own in glances.values()):
        announce_cost(entries, replace(task, look=None).work, cache_folder(), workers, notify)
    shares = _shares(disturbances.COPIES, len(readable))
    orders = [Order(each, chosen.get(n), shares[n]) for n, each in enumerate(readable)]
    outcomes = {}
    for index, outcome in workers.map(task.encode, orders):
        outcomes[index] = outcome
        if workers.are_remote and isinstance(outcome, Encoded):
            np.asarray(outcome.features)  # fails now, not at the end, if the cache is not shared

    kept, copies = _distinct(readable, outcomes, left_out)
    _require_enough([readable[index] for index in kept], lesions, left_out)
    members = [
        Member(slide, readable[n], own.marks, _pair(glances.get(n), own.features))
        for n, (slide, own) in kept.items()
    ]
    encoded = [own for _, own in kept.values()]
    bags = BlockBags(
        [own.features for own in encoded],
        np.array([each.slide.label for each in members], np.int64),
        [own.features.corners // own.tile_size for own in encoded],
        [own.disturbances for own in encoded],
        [own.passed_over for own in encoded],
    )
    key = digest(
        [(own.features.folder.name, zlib.crc32(own.features.corners.tobytes())) for own in encoded],
        [(each.slide.model_dump(), each.labelled.labels) for each in members],
    )
    note = f"{len(copies)} slides are copies of others, and took no part: {', '.join(copies[:5])}."
    notes = [note] if copies else []
    return TrainingSet(bags, members, model_mpp, left_out, calibration, task, notes, key)


def _shares(total: int, slides: int) -> list[int]:
    """Divide some tiles evenly among slides, whatever their number."""
    return list(map(int, np.diff(np.arange(slides + 1) * total // slides)))


def _calibrated(
    task: FeatureTask, slides: Sequence[Labelled], reading: Reading, workers: Workers
) -> tuple[Calibration | None, FirstLookCard | None]:
    """Return the encoder's ranges for int8, and its first look with that one's own."""
    if reading.like:
        return reading.like.calibration, reading.like.first_look
    shares = zip(slides, _shares(CALIBRATION_TILES, len(slides)), strict=True)
    wanted = [(each.entry, count) for each, count in shares if count]
    samples = dict(workers.map(task.sample, wanted, "Sampling tiles"))
    tiles = [tile for _, own in sorted(samples.items()) if isinstance(own, list) for tile in own]
    encoder, look = reading.encoder, None
    if card := first_look_card(encoder):
        own = first_look_encoder(card, encoder).calibrate(map(shrunk, tiles)) if tiles else None
        look = FirstLookCard(encoder=card, calibration=own)
    return encoder.calibrate(tiles) if tiles else None, look


def _chosen_tiles(
    slides: Sequence[Labelled],
    lesions: Sequence[str],
    glances: dict[int, Glance],
    cells: int,
    progress: Progress,
    notify: Notify,
) -> dict[int, TileIndices]:
    """Return for the large slides the rows of their grids that are to be computed exactly."""
    large = {index: own for index, own in glances.items() if own.is_large}
    chosen = {index: ordinary_tiles(len(own.rows)) for index, own in large.items()}
    order, seen = list(glances), list(glances.values())
    places = [own.features.corners // own.tile_size for own in seen]
    rough = BlockBags(
        [own.features for own in seen], np.zeros(0, np.int64), places, [()] * len(seen)
    )
    for place, lesion in enumerate(lesions if large else ()):
        known, labels, studies, animals = known_for([slides[index] for index in order], place)
        try:
            parts = split_slides(labels, studies, animals, 0, FOLDS).parts
        except Slide2PixelError:
            continue  # this lesion will be left out
        if not (highest := nominate(rough.labelled(known, labels), parts, cells, progress)):
            notify(f"The first look cannot tell {lesion}, so every tile is computed in full.")
            return {}
        for index, own in zip((order[n] for n in known), highest, strict=True):
            if index in chosen:
                chosen[index] = np.union1d(chosen[index], own)
    return {index: large[index].rows[own] for index, own in chosen.items()}


def _pair(
    glance: Glance | None, exact: CachedFeatures
) -> tuple[CachedFeatures, CachedFeatures] | None:
    if not glance:
        return None
    seen, computed = (own.corners.view(np.int64).ravel() for own in (glance.features, exact))
    _, of_rough, of_exact = np.intersect1d(seen, computed, return_indices=True)
    return glance.features.at(of_rough), exact.at(of_exact)


def _distinct(
    slides: Sequence[Labelled], outcomes: dict[int, Encoded | Slide2PixelError], left_out: list[str]
) -> tuple[dict[int, tuple[TrainingSlide, Encoded]], list[str]]:
    """Return the slides that could be read, each scan once, and the names of the copies."""
    names = unique_names((each.entry.path for each in slides), {})
    labels_of_scan = defaultdict[str, set[tuple[int, int | None]]](set)
    first_name, kept, copies = dict[str, str](), {}, []
    for index, each in enumerate(slides):
        if isinstance(outcome := outcomes[index], Encoded):
            labels_of_scan[outcome.content_hash].update(enumerate(each.labels))
    for index, each in enumerate(slides):
        if isinstance(outcome := outcomes[index], Slide2PixelError):
            left_out.append(str(outcome))
            continue
        name, content = names[each.entry.path], outcome.content_hash
        if any({(n, 0), (n, 1)} <= labels_of_scan[content] for n in range(len(each.labels))):
            left_out.append(f"{each.entry.path} is the same scan as a slide with the other label.")
        elif first_name.setdefault(content, name) != name:
            copies.append(f"{name} = {first_name[content]}")
        else:
            label, study = int(1 in each.labels), each.entry.study
            slide = TrainingSlide(name=name, study=study, label=label, content_hash=content)
            kept[index] = slide, outcome
    return kept, copies


def _require_enough(
    slides: Sequence[Labelled], lesions: Sequence[str], left_out: list[str], setting: str = ""
) -> None:
    try:
        require_learnable([each.labels for each in slides], lesions)
    except Slide2PixelError as error:
        heading = f"Too few slides are left to train on, as {len(left_out)} could not be used:"
        raise Slide2PixelError("\n".join([heading, *left_out[:10]]), setting) from error
