"""The one plan for a slide: its tiles, what they examine, and why the rest is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Mask, Tile, ceil_div
from napari_slide2pixel.progress import Progress, no_progress
from napari_slide2pixel.slides.pixel_size import tile_size_on_slide
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.cache import cached_tissue
from napari_slide2pixel.tissue.coverage import Coverage, LeftOut
from napari_slide2pixel.tissue.mask import TissueMask

TILE_SIZE = 512
MIN_TISSUE = 0.8
MOST_INK = 0.002  # a speck of pen can set the whole slide's score


@dataclass(frozen=True)
class Tiling:
    """How a model cuts slides into tiles."""

    side: int = TILE_SIZE
    """Pixels along a tile's side, at `mpp`."""
    mpp: float | None = None
    """The pixel size in µm that the model expects. With none, slides are read as scanned."""
    min_tissue: float = MIN_TISSUE
    always_resampled: bool = False
    """Whether even a slide of nearly that pixel size is resampled, as WSInfer does it."""
    cells: int | None = None
    """Cells along a tile's side, for a model that leaves out glass and pen cell by cell.

    Such a model gets every tile with any tissue, whatever `min_tissue` is.
    """

    def size_on(self, slide: Slide) -> int:
        """Return the side of the tiles in a slide's level-0 pixels."""
        own = slide.require_mpp()
        mpp = self.mpp or own
        size = tile_size_on_slide(str(slide.path), own, mpp, self.side)
        return round(self.side * mpp / own) if self.always_resampled else size


@dataclass(frozen=True, eq=False)
class SlidePlan:
    """What a model will look at on one slide. Everything that reads tiles starts from this."""

    slide: Slide
    tiling: Tiling
    tissue: TissueMask
    region: Annotations | None

    @cached_property
    def size(self) -> int:
        """The side of a tile in level-0 pixels."""
        return self.tiling.size_on(self.slide)

    @cached_property
    def grid(self) -> list[Tile]:
        """The tiles to score, row by row."""
        return [tile for tile in self._eligible if self._is_in_region(tile)]

    def grid_from(self, x: int, y: int) -> list[Tile]:
        """Return the tiles that the same rule keeps of a grid that starts elsewhere."""
        if self.tiling.cells:
            kept = self._shares(self.tissue.cells, x, y) > 0
        else:
            kept = self._shares(self.tissue.cells, x, y) >= self.tiling.min_tissue - 1e-9
            if self.tissue.ink.any():
                kept &= self._shares(self.tissue.ink, x, y) <= MOST_INK
        size = self.size
        tiles = [Tile(x + c * size, y + r * size, size) for r, c in np.argwhere(kept).tolist()]
        return self.with_cells(tiles) if self.tiling.cells else tiles

    def examined_cells(self, tiles: Sequence[Tile]) -> Mask:
        """Return (tiles, rows, columns): the cells whose centre lies on tissue and under no pen."""
        assert self.tiling.cells
        centres = (np.arange(self.tiling.cells) + 0.5) * self.size / self.tiling.cells
        corners = np.array(tiles, int).reshape(-1, 3)
        xs, ys = corners[:, 0, None, None] + centres, corners[:, 1, None, None] + centres[:, None]
        inside = (xs >= 0) & (xs < self.slide.width) & (ys >= 0) & (ys < self.slide.height)
        rows, columns = (
            (along // self.tissue.step).astype(int).clip(0, count - 1)
            for along, count in zip((ys, xs), self.tissue.cells.shape, strict=True)
        )
        return np.asarray(
            inside & self.tissue.cells[rows, columns] & ~self.tissue.ink[rows, columns]
        )

    def with_cells(self, tiles: Sequence[Tile]) -> list[Tile]:
        """Return those of the tiles that have a cell to examine."""
        return list(compress(tiles, map(np.any, self.examined_cells(tiles))))

    @cached_property
    def coverage(self) -> Coverage:
        unexamined = self.tissue.cells & ~self._under(self.grid)
        if self.tiling.cells:
            unexamined |= self.tissue.cells & self.tissue.ink
        share = 1 - np.count_nonzero(unexamined) / np.count_nonzero(self.tissue.cells)
        partial = self.region is not None or self.tissue.trimmed
        reasons, mpp = self._reasons() * unexamined, self.slide.require_mpp()
        return Coverage(float(share), partial, unexamined, self.tissue.step, reasons, mpp)

    @cached_property
    def tissue_tiles(self) -> float:
        """The area of all the slide's tissue, in full tiles."""
        return float(np.count_nonzero(self.tissue.cells) * (self.tissue.step / self.size) ** 2)

    def _reasons(self) -> NDArray[np.uint8]:
        """Return for each pixel of the overview why it would be left out."""
        reasons = np.full(self.tissue.cells.shape, LeftOut.IN_TILES_WITH_GLASS, np.uint8)
        if self.region is not None:
            reasons[self._under(self._eligible)] = LeftOut.OUTSIDE_THE_REGION
        if self.tiling.cells:
            reasons[self.tissue.ink] = LeftOut.UNDER_PEN
        elif self.tissue.ink.any():
            places = np.argwhere(self._shares(self.tissue.ink, 0, 0) > MOST_INK) * self.size
            inked = [Tile(x, y, self.size) for y, x in places.tolist()]
            reasons[self._under(inked)] = LeftOut.UNDER_PEN
        return reasons

    @cached_property
    def _eligible(self) -> list[Tile]:
        return self.grid_from(0, 0)

    def _is_in_region(self, tile: Tile) -> bool:
        return self.region is None or self.region.covers(tile.box)

    def _shares(self, mask: Mask, x: int, y: int) -> NDArray[np.float64]:
        """Return the share of each tile that a mask of the overview fills."""
        across = _cover(self.slide.width, x, self.size, self.tissue.step)
        down = _cover(self.slide.height, y, self.size, self.tissue.step)
        rows = [down.data[a:b] @ mask[down.indices[a:b]] for a, b in pairwise(down.indptr)]
        return np.asarray(np.array(rows) @ across.T)

    def _under(self, tiles: list[Tile]) -> Mask:
        """Return the overview's pixels whose centre lies in one of the tiles."""
        step = self.tissue.step
        rows, columns = (
            np.minimum(np.arange(count) * step + step // 2, length - 1) // self.size
            for count, length in zip(
                self.tissue.cells.shape, (self.slide.height, self.slide.width), strict=True
            )
        )
        places = np.array(tiles, int).reshape(-1, 3) // self.size
        kept = np.zeros((rows[-1] + 2, columns[-1] + 2), bool)
        kept[places[:, 1], places[:, 0]] = True
        return np.asarray(kept[:, columns][rows])


def plan_slide(
    slide: Slide,
    tiling: Tiling,
    *,
    region: Annotations | None = None,
    tissue: TissueMask | None = None,
    progress: Progress = no_progress,
) -> SlidePlan:
    """Return the plan for a slide, which has at least one tile.

    `region` limits it to the tiles that the annotations touch. `tissue` takes the place of the
    mask that would be found.
    """
    size = tiling.size_on(slide)
    plan = SlidePlan(slide, tiling, tissue or cached_tissue(slide, progress), region)
    if plan.grid:
        return plan
    if plan.grid_from(0, 0):
        raise Slide2PixelError(f"The region holds no tile of tissue in {slide.path}.")
    pen = "free of pen marks and " if plan.tissue.ink.any() else ""
    rule = f"no tile of {size} px is {pen}at least {tiling.min_tissue:.0%} tissue"
    if tiling.cells:
        rule = "all of it is glass or pen" if pen else "all of it is glass"
    raise Slide2PixelError(
        f"No tissue to score was found in {slide.path}: {rule}. "
        "Check that it is an H&E slide and that its pixel "
        f"size, {slide.require_mpp():.3g} µm, is right."
    )


def _cover(length: int, start: int, size: int, step: int) -> sparse.csr_array:
    """Return (tiles, cells): the share of each tile's side that each cell covers."""
    edges = np.union1d(np.r_[start:length:size], np.r_[0:length:step, length])
    edges = edges[edges >= start]
    shape = ceil_div(length, size), ceil_div(length, step)
    places = (edges[:-1] - start) // size, edges[:-1] // step
    return sparse.csr_array((np.diff(edges) / size, places), shape)
