"""Putting one training slide's features in the cache, on any worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.encoders.card import EncoderCard
from napari_slide2pixel.encoders.encoder import Encoder, encoder_for
from napari_slide2pixel.encoders.first_look import first_look_encoder
from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.encoders.weights import Weights
from napari_slide2pixel.geometry import Mask, Pixels, Tile
from napari_slide2pixel.manifests.manifest import SlideEntry
from napari_slide2pixel.models.card import FirstLookCard
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.models.windows import BLOCKS, TileIndices, in_parts
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.review.corrections import Correction
from napari_slide2pixel.runs.estimate import Work
from napari_slide2pixel.runs.training_slides import Labelled
from napari_slide2pixel.scoring.cache import CachedFeatures
from napari_slide2pixel.scoring.cells import familiar_sample
from napari_slide2pixel.scoring.features import TileFeatures, Watcher
from napari_slide2pixel.scoring.readouts import (
    Readout,
    block_features,
    block_shares,
    first_look_blocks,
    first_look_maps,
    pooled_features,
)
from napari_slide2pixel.scoring.screens import Screen
from napari_slide2pixel.tissue.plan import SlidePlan, Tiling, plan_slide
from napari_slide2pixel.training import disturbances
from napari_slide2pixel.training.bags import NO_TILES, PassedOver
from napari_slide2pixel.training.marks import Marks
from napari_slide2pixel.training.nomination import WHOLE_UP_TO

_SLIVER = 0.1
_MOST_MARKED_TILES = 64


@dataclass(frozen=True)
class Glance:
    """The first look at a slide: at `rows` of its grid, which leave out the slivers."""

    features: CachedFeatures
    rows: TileIndices
    tile_size: int
    is_large: bool


@dataclass(frozen=True)
class Order:
    """What is wanted of one slide. With no `rows` of its grid, all tiles are."""

    slide: Labelled
    rows: TileIndices | None
    to_disturb: int


@dataclass(frozen=True)
class Encoded:
    """What comes back of one slide."""

    features: CachedFeatures
    content_hash: str
    tile_size: int
    passed_over: PassedOver
    disturbances: list[Features]
    marks: list[Marks | None]


@dataclass(frozen=True)
class FeatureTask:
    """The steps that read a training slide, in a form that can be sent to a dask worker."""

    card: EncoderCard
    weights: Weights
    side: int
    model_mpp: float
    mpp: float | None
    look: FirstLookCard | None = None

    def work(self, entry: SlideEntry, progress: Progress) -> Work:
        plan, encoder = self._prepare(entry, progress)
        work = Work(plan.slide, plan.grid, encoder, _readout(plan, encoder))
        if not (self.look and plan.tissue_tiles > WHOLE_UP_TO):
            return work
        screen, (features, _) = self._screen(plan, encoder), self._glanced(plan, encoder, progress)
        return replace(work, rough=lambda: screen, absent=features.absent)

    def sample(self, item: tuple[SlideEntry, int], progress: Progress) -> list[Pixels]:
        """Return so many of a slide's tiles, by which int8 is calibrated."""
        plan, _ = self._prepare(item[0], progress)
        rows = sample_rows(len(plan.grid), item[1])
        if plan.tiling.cells:
            rows = familiar_sample(plan.examined_cells(plan.grid).mean(axis=(1, 2)), item[1])
        return [plan.slide.read_tile(plan.grid[row], self.side) for row in rows]

    def glance(self, entry: SlideEntry, progress: Progress) -> Glance:
        plan, encoder = self._prepare(entry, progress)
        features, rows = self._glanced(plan, encoder, progress)
        features.of(stage="Taking a first look")
        return Glance(features.cache, rows, plan.size, plan.tissue_tiles > WHOLE_UP_TO)

    def look_again(
        self, entry: SlideEntry, corners: NDArray[np.int32], progress: Progress
    ) -> tuple[Features, Mask]:
        """Return the first look's whole maps of some tiles, and the tiles' examined cells."""
        assert self.look
        plan, encoder = self._prepare(entry, progress)
        look, screen = first_look_encoder(self.look.encoder, encoder), self._screen(plan, encoder)
        tiles = [Tile(x, y, plan.size) for x, y in corners.tolist()]
        engine, readout = ("first look", screen.engine), first_look_maps(look)
        maps = TileFeatures(plan.slide, tiles, encoder, Watcher(), engine, readout).of()
        assert look.cells
        return maps.reshape(len(tiles), -1, look.cells, look.cells), plan.examined_cells(tiles)

    def encode(self, order: Order, progress: Progress) -> Encoded:
        (plan, encoder), watcher = self._prepare(order.slide.entry, progress), Watcher(progress)
        slide, grid = plan.slide, plan.grid
        features = TileFeatures(slide, grid, encoder, watcher, None, _readout(plan, encoder))
        rows = np.arange(len(grid)) if order.rows is None else order.rows
        features.of(rows, "Reading tiles")
        moved, marks = [], []
        if plan.tiling.cells:
            marks = [_marks(plan, features, each) for each in order.slide.corrections]
        if plan.tiling.cells and order.to_disturb:
            chosen = disturbances.choose_tiles(plan, order.to_disturb, rows)
            readout = disturbances.disturbed_blocks(plan, encoder)
            copies = TileFeatures(slide, [grid[n] for n in chosen], encoder, watcher, None, readout)
            moved = disturbances.changes(features.of(chosen), copies.of(stage="Disturbing tiles"))
        others = [grid[n] for n in np.setdiff1d(np.arange(len(grid)), rows)]
        rest = _passed_over(plan, others) if others else NO_TILES
        return Encoded(features.cache.at(rows), slide.content_hash, plan.size, rest, moved, marks)

    def _glanced(
        self, plan: SlidePlan, encoder: Encoder, progress: Progress
    ) -> tuple[TileFeatures, TileIndices]:
        shares, screen = (
            plan.examined_cells(plan.grid).mean(axis=(1, 2)),
            self._screen(plan, encoder),
        )
        rows = np.flatnonzero(shares >= _SLIVER * shares.max())
        # Any calibration gives nearly the same features, so the key need not name it.
        tiles, engine = [plan.grid[row] for row in rows], ("first look", screen.engine)
        watcher = Watcher(progress)
        return TileFeatures(plan.slide, tiles, encoder, watcher, engine, screen.readout), rows

    def _screen(self, plan: SlidePlan, encoder: Encoder) -> Screen:
        assert self.look
        look = first_look_encoder(self.look.encoder, encoder)
        is_large = plan.tissue_tiles > WHOLE_UP_TO  # else making the int8 engine would not pay
        engine = look.fastest(self.look.calibration if is_large else None)
        return Screen(*engine, first_look_blocks(plan, look), is_first_look=True)

    def _prepare(self, entry: SlideEntry, progress: Progress) -> tuple[SlidePlan, Encoder]:
        encoder = encoder_for(self.card, self.weights, self.side)
        tiling = Tiling(self.side, self.model_mpp, cells=encoder.cells)
        return plan_slide(entry.open(self.mpp), tiling, progress=progress), encoder


def _readout(plan: SlidePlan, encoder: Encoder) -> Readout:
    return block_features(plan, encoder) if plan.tiling.cells else pooled_features(encoder)


def _passed_over(plan: SlidePlan, tiles: Sequence[Tile]) -> PassedOver:
    shares = [block_shares(plan.examined_cells(tiles[part])) for part in in_parts(len(tiles))]
    return PassedOver(np.array(tiles)[:, :2] // plan.size, np.vstack(shares))


def _marks(plan: SlidePlan, features: TileFeatures, correction: Correction) -> Marks | None:
    """Return the blocks of the tiles that a correction's areas touch, or of a sample of those."""
    beside = correction.drawn.buffer(2 * plan.size / BLOCKS) - (
        correction.doubtful - correction.drawn
    )
    corners = np.array(plan.grid)[:, :2]
    squares = shapely.STRtree(shapely.box(*corners.T, *(corners + plan.size).T))
    touched = [
        np.sort(squares.query(area, "intersects"))
        for area in (shapely.union(correction.lesion, beside), correction.healthy)
    ]
    rows = np.union1d(*(own[sample_rows(len(own), _MOST_MARKED_TILES)] for own in touched))
    if not rows.size:
        return None
    tiles = [plan.grid[row] for row in rows]
    examined = plan.examined_cells(tiles)
    lesion, healthy, near = (
        block_shares(examined & _cells_in(area, tiles, examined.shape[-1]))
        for area in (correction.lesion, correction.healthy, beside)
    )
    is_drawn = (near > 0) & (near >= 0.9 * block_shares(examined))
    blocks = features.of(rows, "Reading corrected tiles")
    return Marks(blocks, corners[rows] // plan.size, lesion, healthy, is_drawn)


def _cells_in(area: BaseGeometry, tiles: Sequence[Tile], cells: int) -> Mask:
    """Return (tiles, rows, columns): the cells whose centre lies in an area."""
    centres, corners = (np.arange(cells) + 0.5) * tiles[0].size / cells, np.array(tiles)
    shapely.prepare(area)
    xs, ys = corners[:, 0, None, None] + centres, corners[:, 1, None, None] + centres[:, None]
    return np.asarray(shapely.contains_xy(area, xs, ys))
