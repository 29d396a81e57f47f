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
from napari_slide2pixel.results.foci import Foci, Focus
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.morphology import grown, small_parts

# As shares of a block's side:
_SMOOTHING, _PEAK_REACH, _SMALLEST_FOCUS = 3 / 8, 1.5, 0.5
_COLOUR_NOISE = 0.017  # differences in optical density below this guide no edge
_STEEPEST = 0.25


class Outliner:
    """Finds the foci of one slide. It keeps the colours that it reads, for a second call."""

    def __init__(self, slide: Slide, grid: CellGrid, pooling: Pooling) -> None:
        self._slide, self._grid, self._pooling = slide, grid, pooling
        self._block = grid.side / BLOCKS
        self._density = np.zeros((3, *grid.examined.shape), np.float32)
        self._is_read = np.zeros(len(grid.tiles), bool)

    def smoothed(self, logits: CellValues, indices: TileIndices) -> CellValues:
        """Return some tiles' logits, smoothed along the tissue's colours; NaN where unexamined."""
        grid, spread = self._grid, _SMOOTHING * self._block
        margin = 2 * round(2 * spread)
        inner = np.s_[:, margin:-margin, margin:-margin]
        self._read_density(grid.neighbours(indices))
        smooth = np.empty((len(indices), grid.side, grid.side), np.float32)
        for part in in_parts(len(indices)):
            values, examined, *colours = (
                grid.widened(each, indices[part], margin)
                for each in (logits, grid.examined, *self._density)
            )
            smooth[part] = _guided(values, examined, np.stack(colours, -1), spread)[inner]
        return np.where(grid.examined[indices], smooth, np.float32(np.nan))

    def foci(self, logits: CellValues, windows: CellValues) -> Foci:
        """Return the foci of the cells' logits, seeded by the windows' logits."""
        grid, background = self._grid, windows.max(axis=(1, 2)).astype(float)
        heights = self._heights(logits, np.flatnonzero(are_suspected(background)))
        reached = np.zeros(grid.lookup.shape, bool)
        reached[*grid.places[list(heights)].T] = True
        clusters, _ = ndimage.label(reached, np.ones((3, 3)))
        foci = []
        for number, box in enumerate(ndimage.find_objects(clusters), 1):
            members = np.where(clusters[box] == number, grid.lookup[box], -1)
            foci += self._foci_of_cluster(members, heights, windows, background)
        # A tile that lies wholly on a focus counts as healthy once that is dismissed.
        background[np.isneginf(background)] = self._pooling.healthy_logit
        cell_mm = grid.tiles[0].size / grid.side * self._slide.require_mpp() / 1000
        foci.sort(key=lambda focus: (-focus.logit, focus.peak))
        return Foci(foci, background, np.count_nonzero(grid.examined) * cell_mm**2)

    def _heights(self, logits: CellValues, seeded: TileIndices) -> dict[int, NDArray[np.float32]]:
        """Return how far cells lie above the edge's level, in all tiles that a focus can reach."""
        grid, healthy = self._grid, self._pooling.healthy_logit
        heights: dict[int, NDArray[np.float32]] = {}
        if not seeded.size:
            return heights
        reach, inner = round(_PEAK_REACH * self._block), grid.side
        excess = grid.windows(logits, window_of(1, grid.side), healthy) - np.float32(healthy)
        new, above = grid.neighbours(seeded), np.zeros_like(grid.examined)
        while new.size:
            peaks = ndimage.maximum_filter(
                grid.widened(excess, new, reach), (1, *[2 * reach + 1] * 2)
            )
            peaks = peaks[:, reach : reach + inner, reach : reach + inner]
            level = self._pooling.edge * np.maximum(peaks, CUT_OFF_LOGIT - healthy)
            own = np.nan_to_num((self.smoothed(logits, new) - healthy) / level - 1, nan=-1)
            heights |= dict(zip(new.tolist(), own.clip(-_STEEPEST, _STEEPEST), strict=True))
            above[new] = own > 0
            # Only where a region meets a tile's border: specks would lead over the whole slide.
            near = np.setdiff1d(grid.neighbours(new), list(heights))
            new = near[grid.widened(above, near, 1).any(axis=(1, 2))]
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
        window, speck = self._pooling.window, (_SMALLEST_FOCUS * self._block) ** 2
        above = above | (small_parts(~above, speck, enclosed=True) & examined)
        above &= ~small_parts(above, speck)
        kept = ndimage.binary_propagation(seeds & above, mask=above)
        # A suspected window whose centre is on no region takes those in it, or else is outlined.
        kept |= (
            ndimage.binary_propagation(grown(seeds & ~grown(kept, window), window), mask=above)
            & above
        )
        kept |= grown(seeds & ~grown(kept, window), self._block) & examined

        def owners(labels: NDArray[np.int32]) -> NDArray[np.int32]:
            return np.where(labels, labels, ndimage.maximum_filter(labels, window))

        labels, _ = ndimage.label(kept)
        labels[~np.isin(labels, owners(labels)[seeds])] = 0
        return labels, owners(labels)

    def _read_density(self, indices: TileIndices) -> None:
        side = self._grid.side
        for index in indices[~self._is_read[indices]]:
            box = self._grid.tiles[index].box
            light = (self._slide.read_scaled(box, side, side) + np.float32(1)) / 256
            self._density[:, index] = -np.log(light).transpose(2, 0, 1)
            self._is_read[index] = True


def _guided(
    values: CellValues, weights: CellValues, colours: NDArray[np.float32], spread: float
) -> CellValues:
    """Return a guided filter's output: around each cell, the values are fitted by the colours."""

    def blurred(planes: NDArray[np.float32]) -> NDArray[np.float32]:
        options = {"mode": "constant", "radius": round(2 * spread), "axes": (1, 2)}
        return np.asarray(ndimage.gaussian_filter(planes, spread, **options))

    total = np.maximum(blurred(weights), 1e-6)

    def near(planes: NDArray[np.float32]) -> NDArray[np.float32]:
        channels = (..., *[None] * (planes.ndim - weights.ndim))
        return np.asarray(blurred(planes * weights[channels]) / total[channels])

    mean, colour = near(values), near(colours)
    joint = near(colours * values[..., None]) - colour * mean[..., None]
    variance = near(colours[..., None] * colours[..., None, :])
    variance += _COLOUR_NOISE**2 * np.eye(3) - colour[..., None] * colour[..., None, :]
    slopes = np.linalg.solve(variance, joint[..., None])[..., 0].astype(np.float32)
    return np.asarray((near(slopes) * colours).sum(-1) + near(mean - (slopes * colour).sum(-1)))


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
