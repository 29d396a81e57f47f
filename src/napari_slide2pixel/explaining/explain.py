"""Explaining a slide's tiles."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit

from napari_slide2pixel.encoders.encoder import Encoder
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.explaining.attribution import Attributor
from napari_slide2pixel.explaining.explanation import KINDS, STEADY, Explanation, percentile_ranks
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.progress import no_progress
from napari_slide2pixel.scoring.cells import score_in_context
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.cache import cached_tissue
from napari_slide2pixel.tissue.mask import TissueMask
from napari_slide2pixel.tissue.plan import SlidePlan

_attributors: WeakKeyDictionary[Encoder, Attributor] = WeakKeyDictionary()


def explain_tile(
    slide: Slide, model: Model, x: int, y: int, *, steady: bool = False
) -> Explanation:
    """Compute which pixels of one tile matter to the model's score.

    Args:
        slide: The slide that holds the tile.
        model: The model to explain. It also sets the tile's size.
        x: The tile's left edge, in level-0 pixels. It need not lie on the scoring grid.
        y: The tile's top edge, in level-0 pixels.
        steady: Whether to add the steady map, which takes about three times as long.

    Returns:
        The tile's score, with the maps `abs`, `mean`, `var` and `evidence`. A cell model also
        gives the cell map, and reads the tiles around this one, as its windows reach into them.

    Raises:
        Slide2PixelError: The corner lies outside the slide, or the slide cannot be read at the
            model's pixel size.
    """
    return next(explain_tiles(slide, model, [(x, y)], steady=steady))


def explain_tiles(
    slide: Slide,
    model: Model,
    corners: Iterable[tuple[int, int] | Tile],
    *,
    steady: bool = False,
    tissue: TissueMask | None = None,
) -> Iterator[Explanation]:
    """Explain many tiles as `explain_tile` does, in batches on a GPU.

    Args:
        slide: The slide that holds the tiles.
        model: The model to explain. It also sets the tiles' size.
        corners: Tiles, or their top-left corners as (x, y) in level-0 pixels.
        steady: Whether to add the steady map, which takes about three times as long.
        tissue: The tissue mask that a cell model scored with, if not the one that would be found.

    Yields:
        An explanation for each corner, in the order given.

    Raises:
        Slide2PixelError: A corner lies outside the slide, or the slide cannot be read at the
            model's pixel size.
    """
    size = model.card.tiling.size_on(slide)
    tiles = [Tile(int(corner[0]), int(corner[1]), size) for corner in corners]
    for x, y, _ in tiles:
        if not (0 <= x < slide.width and 0 <= y < slide.height):
            raise Slide2PixelError(
                f"x={x}, y={y} lies outside {slide.path} ({slide.width} x {slide.height} px)."
            )
    plan = None
    if model.card.pooling:
        plan = SlidePlan(
            slide, model.card.tiling, tissue or cached_tissue(slide, no_progress), None
        )
    if model.encoder not in _attributors:
        _attributors[model.encoder] = Attributor(model.encoder)
    attributor = _attributors[model.encoder]
    for start in range(0, len(tiles), attributor.batch_size):
        batch = tiles[start : start + attributor.batch_size]
        pixels = [model.encoder.read(slide, tile) for tile in batch]
        margin = model.card.tile_size // 4
        around = [model.encoder.read(slide, tile, margin) for tile in batch if steady]
        contexts = [score_in_context(plan, model, tile) for tile in batch] if plan else []
        logits, all_maps = attributor.attribute(
            model.head, pixels, around, [c.window_weights for c in contexts]
        )
        for n, (tile, logit, maps) in enumerate(zip(batch, logits, all_maps, strict=True)):
            cells = None
            if contexts:
                logit, cells = contexts[n].logit, contexts[n].smoothed
                # The gradient is 0 outside the best window, while every cell holds evidence.
                maps[KINDS.index("evidence")] = _as_pixels(cells, len(maps[0]))
            with ThreadPoolExecutor(len(maps)) as pool:
                ranks = dict(zip((*KINDS, STEADY), pool.map(percentile_ranks, maps), strict=False))
            yield Explanation(tile, float(expit(logit)), ranks, cells)


def _as_pixels(cells: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    """Return cells as pixels. Those that were not examined come lowest."""
    picture = Image.fromarray(np.nan_to_num(cells, nan=float(np.nanmin(cells)) - 1))
    return np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))
