"""From a slide's cell logits to its foci.

A focus is a connected region that holds a window above the cut-off. Its edge lies where the
smoothed logits have fallen about half-way from their peak nearby to healthy tissue's level.
"""

from typing import Any

import contourpy
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.geometry import Mask, Tile
from napari_slide2pixel.models.card import Pooling
from napari_slide2pixel.models.windows import (
    BLOCKS,
    CellGrid,
    CellValues,
    TileIndices,
    in_parts,
    window_of,
)
from napari_slide2pixel.results.calls import CUT_OFF_LOGIT, are_suspected
from napari_slide2pixel.results.foci import Focus
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.morphology import grown, small_parts

_EDGE_HEIGHT = 0.45  # of the peak above healthy tissue
# As shares of a block's side:
_SMOOTHING, _PEAK_REACH, _SMALLEST_FOCUS = 3 / 8, 1.5, 0.5
_DENSITY_STEP = 0.15  # cells that differ so much in optical density are hardly averaged
_STEEPEST = 0.25


class Outliner:
    """Finds the foci of one slide. It keeps the brightness that it reads, for a second call."""

    def __init__(self, slide: Slide, grid: CellGrid, pooling: Pooling) -> None:
        self._slide, self._grid, self._pooling = slide, grid, pooling
        self._block = grid.side / BLOCKS
        self._density = np.zeros(grid.examined.shape, np.float32)
        self._is_read = np.zeros(len(grid.tiles), bool)

    def smoothed(self, logits: CellValues, indices: TileIndices) -> CellValues:
        """Return some tiles' logits, averaged over near cells of like brightness; else NaN."""
        grid, spread = self._grid, _SMOOTHING * self._block
        reach, side = round(2 * spread), grid.side
        self._read_density(grid.neighbours(indices))
        smooth = np.empty((len(indices), side, side), np.float32)
        for part in in_parts(len(indices)):
            own = indices[part]
            values, examined, density = (
                grid.widened(each, own, reach) for each in (logits, grid.examined, self._density)
            )
            total, weights = np.zeros((2, len(own), side, side), np.float32)
            centre = self._density[own]
            for down, across in np.ndindex(2 * reach + 1, 2 * reach + 1):
                if (distance := (down - reach) ** 2 + (across - reach) ** 2) <= reach**2:
                    near = np.s_[:, down : down + side, across : across + side]
                    unlike = np.square((density[near] - centre) / _DENSITY_STEP)
                    weight = np.exp(-0.5 * (unlike + distance / spread**2)) * examined[near]
                    total += weight * values[near]
                    weights += weight
            smooth[part] = total / np.where(grid.examined[own], weights, np.nan)
        return smooth

    def foci(
        self, logits: CellValues, windows: CellValues
    ) -> tuple[list[Focus], NDArray[np.float64]]:
        """Return the foci, highest first, and each tile's logit from windows that see no focus."""
        grid, background = self._grid, windows.max(axis=(1, 2)).astype(float)
        heights = self._heights(logits, np.flatnonzero(are_suspected(background)))
        reached = np.zeros(grid.lookup.shape, bool)
        reached[*grid.places[list(heights)].T] = True
        clusters, _ = ndimage.label(reached, np.ones((3, 3)))
        foci = []
        for number, box in enumerate(ndimage.find_objects(clusters), 1):
            members = np.where(clusters[box] == number, grid.lookup[box], -1)
            foci += self._foci_of_cluster(members, heights, windows, background)
        return sorted(foci, key=lambda focus: (-focus.logit, focus.peak)), background

    def _heights(self, logits: CellValues, seeded: TileIndices) -> dict[int, NDArray[np.float32]]:
        """Return how far cells lie above the edge's level, in all tiles that a focus can reach."""
        grid, healthy = self._grid, self._pooling.healthy_logit
        heights: dict[int, NDArray[np.float32]] = {}
        if not seeded.size:
            return heights
        reach, inner = round(_PEAK_REACH * self._block), grid.side
        excess = grid.windows(logits, window_of(1, grid.side), healthy) - np.float32(healthy)
        new = grid.neighbours(seeded)
        while new.size:
            peaks = ndimage.maximum_filter(
                grid.widened(excess, new, reach), (1, *[2 * reach + 1] * 2)
            )
            peaks = peaks[:, reach : reach + inner, reach : reach + inner]
            level = _EDGE_HEIGHT * np.maximum(peaks, CUT_OFF_LOGIT - healthy)
            own = np.nan_to_num((self.smoothed(logits, new) - healthy) / level - 1, nan=-1)
            heights |= dict(zip(new.tolist(), own.clip(-_STEEPEST, _STEEPEST), strict=True))
            new = np.setdiff1d(grid.neighbours(new[(own > 0).any(axis=(1, 2))]), list(heights))
        return heights

    def _foci_of_cluster(
        self,
        members: NDArray[np.intp],
        heights: dict[int, NDArray[np.float32]],
        windows: CellValues,
        background: NDArray[np.float64],
    ) -> list[Focus]:
        """Outline a rectangle of tiles, given by their indices, and lower their `background`."""
        side, size = self._grid.side, self._grid.tiles[0].size
        places = {
            int(members[row, column]): np.s_[
                row * side : (row + 1) * side, column * side : (column + 1) * side
            ]
            for row, column in np.argwhere(members >= 0).tolist()
        }
        height = np.full(np.multiply(members.shape, side), -_STEEPEST, np.float32)
        seeds, examined = np.zeros((2, *height.shape), bool)
        for index, place in places.items():
            height[place], seeds[place] = heights[index], are_suspected(windows[index])
            examined[place] = self._grid.examined[index]
        labels, owners = self._regions(height > 0, seeds, examined)

        tile_logits: dict[int, dict[Tile, float]] = {}
        peaks: dict[int, tuple[float, Tile]] = {}
        for index, place in places.items():
            tile, own = self._grid.tiles[index], windows[index]
            background[index] = own.max(where=owners[place] == 0, initial=-np.inf)
            for label in np.unique(owners[place][(owners[place] > 0) & examined[place]]).tolist():
                best = np.where(owners[place] == label, own, -np.inf)
                row, column = divmod(int(best.argmax()), side)
                logit = tile_logits.setdefault(label, {})[tile] = float(best.max())
                if label not in peaks or logit > peaks[label][0]:
                    x, y = tile.x + column * size // side, tile.y + row * size // side
                    peaks[label] = logit, Tile(x, y, size // side)

        index, (top, left) = next(iter(places.items()))
        corner = np.subtract(
            self._grid.tiles[index][:2], np.array([left.start, top.start]) * size / side
        )
        foci = []
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            if box:
                outline = _outline(height, labels, label, box)
                outline = shapely.transform(outline, lambda xy: xy * size / side + corner)
                outline = shapely.set_precision(outline, 0.01)
                mm2 = outline.area * (self._slide.require_mpp() / 1000) ** 2
                foci.append(Focus(outline, mm2, peaks[label][1], tile_logits[label]))
        return foci

    def _regions(
        self, above: Mask, seeds: Mask, examined: Mask
    ) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Number the regions that hold a seed, and give each window near one to its region."""
        window = self._pooling.window
        above = above & ~small_parts(above, (_SMALLEST_FOCUS * self._block) ** 2)
        kept = ndimage.binary_propagation(seeds & above, mask=above)
        # A suspected window with no such region near it must have an outline too.
        kept |= grown(seeds & ~grown(kept, window), self._block) & examined
        labels, _ = ndimage.label(kept := ndimage.binary_propagation(seeds & kept, mask=kept))
        return labels, np.where(kept, labels, ndimage.maximum_filter(labels, window))

    def _read_density(self, indices: TileIndices) -> None:
        side = self._grid.side
        for index in indices[~self._is_read[indices]]:
            box = self._grid.tiles[index].box
            light = (self._slide.read_scaled(box, side, side) + np.float32(1)) / 256
            self._density[index], self._is_read[index] = -np.log(light).mean(axis=-1), True


def _outline(
    height: NDArray[np.float32], labels: NDArray[np.int32], label: int, box: tuple[slice, slice]
) -> BaseGeometry:
    """Return a region's outline in cells, placed between them where its height crosses zero."""
    wider = tuple(slice(max(0, part.start - 1), part.stop + 1) for part in box)
    distance = np.maximum(np.abs(height[wider]), 1e-3)
    signed = np.where(labels[wider] == label, distance, -distance)
    signed = np.pad(signed, 1, constant_values=-_STEEPEST)
    ys, xs = (part.start - 0.5 + np.arange(n) for part, n in zip(wider, signed.shape, strict=True))
    filled: Any = contourpy.contour_generator(xs, ys, signed).filled(0, np.inf)
    rings = (np.split(own, starts[1:-1]) for own, starts in zip(*filled, strict=True))
    polygons = [shapely.make_valid(shapely.Polygon(outer, holes)) for outer, *holes in rings]
    return shapely.union_all(polygons).simplify(0.05)
