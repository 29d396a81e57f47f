"""The quick and rough ways to compute a slide's tiles."""

from collections.abc import Iterator
from dataclasses import dataclass

from napari_slide2pixel.encoders.encoder import CALIBRATION_TILES
from napari_slide2pixel.encoders.first_look import first_look_encoder
from napari_slide2pixel.encoders.runtimes.engine import Engine
from napari_slide2pixel.models.familiarity import sample_rows
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.scoring import screening
from napari_slide2pixel.scoring.readouts import (
    Readout,
    cell_logits,
    first_look_logits,
    pooled_features,
)
from napari_slide2pixel.tissue.plan import SlidePlan


@dataclass(frozen=True)
class Screen:
    """An engine with what is read out of it. `key` keeps its results apart in the cache."""

    key: object
    engine: Engine
    readout: Readout
    is_first_look: bool = False


def screens(plan: SlidePlan, model: Model, progress: Progress) -> Iterator[Screen]:
    """Yield those that may pay on a slide, the quickest first. Each is made when asked for."""
    if len(plan.grid) < screening.FEWEST_TILES:
        return
    progress("Preparing the network", 0, 0)
    # A CUDA GPU waits for the tiles to be read, which a first look does not shorten.
    if (card := model.card.first_look) and model.encoder.device.type != "cuda":
        look = first_look_encoder(card.encoder, model.encoder)
        yield Screen(*look.fastest(card.calibration), first_look_logits(model, look), True)
    if found := _low_precision(plan, model):
        is_of_cells = model.card.pooling is not None
        yield Screen(
            *found,
            cell_logits(plan, model, rough=True) if is_of_cells else pooled_features(model.encoder),
        )


def _low_precision(plan: SlidePlan, model: Model) -> tuple[object, Engine] | None:
    slide, grid, encoder, stored = plan.slide, plan.grid, model.encoder, model.card.calibration
    if not encoder.can_screen:
        return None
    if encoder.device.type == "cuda":
        return "half", encoder.half
    if stored and (engine := encoder.quantised(stored, keep=True)):
        return stored, engine
    rows = sample_rows(len(grid), CALIBRATION_TILES)
    own = encoder.calibrate(encoder.read(slide, grid[row]) for row in rows)
    engine = encoder.quantised(own, keep=False) if own else None
    return (own, engine) if engine else None
