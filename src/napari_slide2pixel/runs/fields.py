"""Fields of a scored study that are worth a look: its worst foci, and typical control tissue."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.results.calls import are_suspected, is_suspected
from napari_slide2pixel.results.foci import Focus
from napari_slide2pixel.results.records import SlideRecord, ranked
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.statistics.controls import controls_of
from napari_slide2pixel.statistics.trend import cohorts_of

_MOST_TILES, _ROOM_AROUND = 1.2, 1.3


@dataclass(frozen=True)
class Field:
    """A square of one slide."""

    record: SlideRecord
    place: Tile
    """What a dismissal would name: a focus's peak, or a tile."""
    square: Tile
    logit: float
    focus: Focus | None = None

    def box_of(self, microns: float) -> Box:
        """Return a square of some width around the same centre."""
        (x, y, size), side = self.square, round(microns / (self.record.mpp or 1))
        return Box(x + (size - side) // 2, y + (size - side) // 2, side, side)

    @property
    def microns(self) -> float:
        return self.square.size * (self.record.mpp or 1)


def fields_of(record: SlideRecord, scores: Scores) -> list[Field]:
    """Return a slide's foci, or else its suspected tiles, the highest first."""
    if scores.foci:
        size = scores.grid[0].size
        return [Field(record, f.peak, _close_up(f, size), f.logit, f) for f in scores.foci.found]
    logits = np.sort(scores.logits)[::-1]
    top = scores.top(are_suspected(logits).sum())
    return [Field(record, tile, tile, logit) for tile, logit in zip(top, logits, strict=False)]


def worst_fields(study: SavedStudy, records: Sequence[SlideRecord], count: int) -> list[Field]:
    """Return some slides' highest foci, dismissed ones too. Only those that matter are read."""
    found: list[Field] = []
    for record in ranked(study.results.records[each.name] for each in records):
        is_beaten = len(found) >= count and found[-1].logit >= (record.logit or 0)
        if is_beaten or not is_suspected(record.score or 0):
            break
        with suppress(Slide2PixelError):  # whoever opens the slide is told of the damage
            found += fields_of(record, study.results.scores(record.name))[:count]
            found = sorted(found, key=lambda field: -field.logit)[:count]
    return found


def open_control(study: SavedStudy, name: str) -> tuple[Slide, Field]:
    """Open the most typical other control of a slide's cohort, and return a typical field of it."""
    cohorts = cohorts_of(study.results.records.copy().values())
    own = (each for each in cohorts if any(record.name == name for record in each.records))
    controls = [record for cohort in own for record in controls_of(cohort) if record.name != name]
    fault = Slide2PixelError(
        f"{name} has no scored control. A control has the dose Control, vehicle or 0."
    )
    for field in typical_fields(study, controls):
        try:
            return study.places.open(field.record, for_preview=True), field
        except Slide2PixelError as error:
            fault = error
    raise fault


def typical_fields(study: SavedStudy, controls: Sequence[SlideRecord]) -> Iterator[Field]:
    """Yield the tile of median score on each control, from the control of median score outwards."""
    scored = [record for record in ranked(controls) if record.logit is not None]
    for place in sorted(range(len(scored)), key=lambda n: abs(n - len(scored) / 2)):
        with suppress(Slide2PixelError):
            scores = study.results.scores(scored[place].name)
            tiles, size = set(scores.grid), scores.grid[0].size
            steps = ((size, 0), (-size, 0), (0, size), (0, -size))
            # Those with the most neighbours, so that it shows tissue and not an edge.
            around = np.array(
                [
                    sum((x + dx, y + dy, size) in tiles for dx, dy in steps)
                    for x, y, _ in scores.grid
                ]
            )
            inner = np.flatnonzero(around == around.max())
            index = inner[np.argsort(scores.logits[inner])[len(inner) // 2]]
            tile = scores.grid[index]
            yield Field(scored[place], tile, tile, scores.logits[index])


def _close_up(focus: Focus, tile_size: int) -> Tile:
    """Return a square that holds a focus, or its peak if the nuclei would be too small to see."""
    left, top, right, bottom = focus.outline.bounds
    extent, most = max(right - left, bottom - top, tile_size / 2), _MOST_TILES * tile_size
    side = round(_ROOM_AROUND * min(extent, most))
    x, y = (left + right) / 2, (top + bottom) / 2
    if extent > most:
        x, y = focus.peak.x + focus.peak.size / 2, focus.peak.y + focus.peak.size / 2
    return Tile(round(x - side / 2), round(y - side / 2), side)
