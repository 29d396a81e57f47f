"""All experiments on one slide, in one sweep that explains each tile once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.annotations.truth import Truth
from napari_slide2pixel.evaluating import stability
from napari_slide2pixel.evaluating.agreement import COLUMNS, agreement_row
from napari_slide2pixel.evaluating.checks import Row, blur_rows, randomised_rows
from napari_slide2pixel.evaluating.illustrations import (
    PairIllustration,
    SlideIllustration,
    TileIllustration,
)
from napari_slide2pixel.evaluating.overlap import iou_chance
from napari_slide2pixel.evaluating.slide_figures import measure_slide
from napari_slide2pixel.evaluating.tile_logits import logits_of
from napari_slide2pixel.evaluating.whole_slide import regions_of
from napari_slide2pixel.explaining.explain import explain_tiles
from napari_slide2pixel.explaining.explanation import DEFAULT_KIND, DEFAULT_THRESHOLD, Explanation
from napari_slide2pixel.geometry import Mask, Tile
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.results.calls import is_suspected
from napari_slide2pixel.scoring.score import score_slide
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.plan import SlidePlan, plan_slide

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
CHECKED_TILES = 3


@dataclass(frozen=True)
class Reference:
    """What a slide's maps are compared with."""

    truth: Truth | None
    """None where nothing is known of the slide's tiles."""
    classes: Sequence[str]
    annotations: Annotations
    annotated_classes: Sequence[str]
    label: int | None
    """1 with the lesion and 0 without, where the manifest says."""

    @property
    def is_predicted(self) -> bool:
        return self.truth is not None and self.truth is not self.annotations


@dataclass
class Measurements:
    """One slide's table rows, with what the report may picture."""

    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    tile: TileIllustration | None = None
    pair: PairIllustration | None = None
    slide: SlideIllustration | None = None

    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: pd.DataFrame(rows) for name, rows in self.rows.items() if rows}


@dataclass
class _Seen:
    score: float
    packed: dict[tuple[str, float], NDArray[np.uint8]]


class Experiments:
    """Measures agreement, stability and the checks on one slide, explaining each tile once."""

    def __init__(
        self, slide: Slide, model: Model, reference: Reference, seed: int, progress: Progress
    ) -> None:
        self._slide, self._model, self._reference = slide, model, reference
        self._seed, self._progress, self._side = seed, progress, model.card.tile_size
        self._measurements = Measurements()

    def run(self, sample: int | None, *, steady: bool) -> Measurements:
        """Measure the slide: all tiles, or `sample` annotated ones and as many others."""
        plan = plan_slide(self._slide, self._model.card.tiling, progress=self._progress)
        self._measure_maps(plan, sample, steady)
        if self._model.card.pooling:
            self._measure_outlines()
        return self._measurements

    def _measure_outlines(self) -> None:
        reference = self._reference
        scores = score_slide(self._slide, self._model, exact=True, progress=self._progress)
        lesion = Annotations(regions_of(reference.annotations, reference.annotated_classes))
        row, self._measurements.slide = measure_slide(self._slide, scores, lesion, reference.label)
        self._measurements.rows["slides"].append(row)

    def _measure_maps(self, plan: SlidePlan, sample: int | None, steady: bool) -> None:
        # The paper's metrics and their chance levels are for tiles that tissue fills.
        full = replace(plan, tiling=replace(plan.tiling, cells=None))
        slide, size = self._slide, plan.size
        grid = self._sampled(full.grid, sample) if sample else full.grid
        others = [full.grid_from(x, y) for x, y, _ in stability.shifted(Tile(0, 0, size))]
        # The last grid's tiles are never the first of a pair; in a sample, nor are the others'.
        scored = [grid] if sample else [grid, *others[:2]]
        logits = logits_of(plan, self._model, scored, self._progress)
        scores = {tile: float(expit(logit)) for tile, logit in logits.items()}
        pairs = stability.pairs_of([dict.fromkeys(each) for each in (grid, *others)], size, scores)

        compared = self._record_tiles(grid, logits)
        leading = sorted(grid, key=logits.__getitem__, reverse=True)
        checked = {tile for tile in leading[:CHECKED_TILES] if is_suspected(scores[tile])}
        pictured = next((tile for tile in leading if compared.get(tile)), None)
        partners = defaultdict(list)
        for pair in pairs:
            partners[max(pair, key=_reading_order)].append(pair)
        paired, seen = {tile for pair in pairs for tile in pair}, dict[Tile, _Seen]()
        wanted = sorted({*compared, *checked, *paired}, key=_reading_order)
        rng = np.random.default_rng([self._seed, len(pairs)])
        pictured_pair = pairs[rng.integers(len(pairs))] if pairs else None

        for done, explanation in enumerate(
            explain_tiles(slide, self._model, wanted, steady=steady)
        ):
            self._progress("Explaining", done, len(wanted))
            if (tile := explanation.tile) in compared:
                self._compare(explanation, keep=tile == pictured)
            if tile in checked:
                for name, check in (("blurring", blur_rows), ("randomising", randomised_rows)):
                    self._measurements.rows[name] += check(
                        plan, self._model, explanation, self._seed
                    )
            if tile in paired:
                seen = {other: kept for other, kept in seen.items() if other.y > tile.y - size}
                seen[tile] = _packed(explanation)
                for pair in partners[tile]:
                    self._compare_pair(pair, seen, keep=pair == pictured_pair)

    def _sampled(self, grid: list[Tile], count: int) -> list[Tile]:
        rng, kept = np.random.default_rng(self._seed), defaultdict(list)
        reference = self._reference
        marked = [] if reference.is_predicted else reference.annotations.regions
        lesion = Annotations(each for each in marked if each.class_name in reference.classes)
        for tile in (grid[row] for row in rng.permutation(len(grid))):
            kept[lesion.covers(tile.box)].append(tile)
        return sorted(kept[True][:count] + kept[False][:count], key=_reading_order)

    def _truth(self, tile: Tile) -> Mask | None:
        truth, classes = self._reference.truth, self._reference.classes
        return (
            None
            if truth is None
            else truth.mask(*tile.box, classes=classes, shape=(self._side,) * 2)
        )

    def _record_tiles(self, grid: list[Tile], logits: dict[Tile, float]) -> dict[Tile, float]:
        """Return the tiles to compare, each with its lesion's area."""
        compared = {}
        for done, tile in enumerate(grid):
            self._progress("Finding the lesion", done, len(grid))
            area = np.nan if (truth := self._truth(tile)) is None else float(truth.mean())
            row = {"score": expit(logits[tile]), "logit": logits[tile], "lesion_area": area}
            self._measurements.rows["tiles"].append(tile._asdict() | row)
            if area > 0 or self._reference.is_predicted:
                compared[tile] = area
        return compared

    def _compare(self, explanation: Explanation, *, keep: bool) -> None:
        tile, reference = explanation.tile, self._reference
        truth = self._truth(tile)
        assert truth is not None
        for kind in explanation.maps:
            for threshold in THRESHOLDS:
                row = agreement_row(explanation, truth, kind, threshold)
                self._measurements.rows["agreement"].append(dict(zip(COLUMNS, row, strict=True)))
        if keep:
            self._measurements.tile = TileIllustration(
                self._slide.read_tile(tile, self._side),
                np.array(list(explanation.maps.values()), np.float16),
                truth,
                reference.annotations.mask(
                    *tile.box, classes=reference.annotated_classes, shape=truth.shape
                ),
                explanation.score,
            )

    def _compare_pair(
        self, pair: tuple[Tile, Tile], seen: dict[Tile, _Seen], *, keep: bool
    ) -> None:
        first, second = pair
        place = {
            "x2": second.x,
            "y2": second.y,
            "score": seen[first].score,
            "score2": seen[second].score,
        }
        for kind, threshold in seen[first].packed:
            a, b = (
                np.unpackbits(seen[tile].packed[kind, threshold], 1, self._side).view(bool)
                for tile in pair
            )
            figures = stability.pair_figures(first, second, (a, b))
            setting = {"map": kind, "threshold": threshold}
            chance = {"iou_chance": iou_chance(threshold)}
            self._measurements.rows["pairs"].append(
                first._asdict() | place | setting | figures | chance
            )
            if keep and (kind, threshold) == (DEFAULT_KIND, DEFAULT_THRESHOLD):
                pixels = np.array([self._slide.read_tile(tile, self._side) for tile in pair])
                shift = stability.mask_shift(first, second, self._side)
                self._measurements.pair = PairIllustration(
                    pixels, np.array([a, b]), shift, figures["iou"]
                )


def _packed(explanation: Explanation) -> _Seen:
    masks = {
        (kind, threshold): np.packbits(explanation.mask(threshold, kind), 1)
        for kind in explanation.maps
        for threshold in stability.THRESHOLDS
    }
    return _Seen(explanation.score, masks)


def _reading_order(tile: Tile) -> tuple[int, int]:
    return tile.y, tile.x
