"""Find pen marks on a slide's overview, with their soft rims, and the tissue seen through them."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_slide2pixel.geometry import Box, Mask, Pixels
from napari_slide2pixel.slides.slide import Slide
from napari_slide2pixel.tissue.colours import Colour, Densities, densities, usual_density
from napari_slide2pixel.tissue.morphology import closed, opened, small_parts
from napari_slide2pixel.tissue.pen_colours import CloseLook, Pen, has_pens_hue, suggested_pens

# In overview pixels.
_BLOCK, _MARGIN, _THINNEST_STROKE, _WIDEST_RIM = 256, 20, 5, 10
_SMALLEST_MARK, _LARGEST_PINHOLE, _LOOK_SIDE = 64, 36, 6
_LOOK_PIXELS, _LOOKS_AT_A_MARK = 24, 3
_MOST_MARKS = 400  # bounds the time on a slide full of dark foci; each block gets its share
_LEAST_FADING = 0.12  # in summed density, over three pixels
_BLACK = 3.3  # a density, in all channels

Window = tuple[slice, slice]


def find_pen(slide: Slide, overview: Pixels, step: int, glass: Colour) -> tuple[Mask, Mask]:
    """Return the ink, and the part of it through which tissue shows."""
    finder = _Finder(slide, overview, step, glass, usual_density(overview, glass))
    corners = product(*(range(0, length, _BLOCK) for length in overview.shape[:2]))
    suspect = [corner for corner in corners if finder.may_hold_pen(_block_at(*corner))]
    ink, tissue = np.zeros((2, *overview.shape[:2]), bool)
    for top, left in suspect:
        window = _block_at(top, left)
        found = finder.ink_in(window, max(4, _MOST_MARKS // len(suspect)))
        if found.any():
            ink[window] |= found
            tissue[window] |= _textured(densities(overview[window], glass), found)
    return ink, tissue


def _block_at(top: int, left: int) -> Window:
    rows, columns = (slice(max(0, at - _MARGIN), at + _BLOCK + _MARGIN) for at in (top, left))
    return rows, columns


@dataclass(frozen=True)
class _Finder:
    slide: Slide
    overview: Pixels
    step: int
    glass: Colour
    usual: Densities

    def may_hold_pen(self, window: Window) -> bool:
        """Tell from every other pixel, which is quick, whether a block needs a search."""
        sample = self.overview[window][::2, ::2]
        if sample.min() > 0.85 * self.glass.max():
            return False
        flags = suggested_pens(densities(sample, self.glass), self.usual, _even(sample, 40))
        return bool(_shared_by_squares(flags, _THINNEST_STROKE // 2).any())

    def ink_in(self, window: Window, most_marks: int) -> Mask:
        """Return a block's ink. Only its largest suggested marks get a close look."""
        pixels = self.overview[window]
        density = densities(pixels, self.glass)
        flags = suggested_pens(density, self.usual, _even(pixels, 30))
        black = _solid(density.min(axis=0) > _BLACK)
        cores = small_parts(black, black.size, enclosed=True) if black.any() else black.copy()
        unscanned = black & ~cores  # has no rim
        for pen, mark in _suggested_marks(flags * ~unscanned, most_marks):
            if cores[mark].mean() > 0.95:
                continue
            looks = self._looks_at(mark, density, window)
            proofs = [look for look in looks if look.shows(pen, self.usual)]
            if 2 * len(proofs) > len(looks):
                cores |= mark & (self._is_covered(density, proofs) | has_pens_hue(pen, density))
        cores = _solid(cores)
        if not cores.any():
            return unscanned
        cores |= small_parts(~cores, _LARGEST_PINHOLE, enclosed=True)
        return _with_rims(cores, density) | unscanned

    def _looks_at(self, mark: Mask, density: Densities, window: Window) -> list[CloseLook]:
        top, left = (along.start for along in window)
        places = _places_to_look(mark, density)
        return [self._look(top + row, left + column) for row, column in places]

    def _look(self, row: int, column: int) -> CloseLook:
        side = _LOOK_SIDE * self.step
        x, y = (
            max(0, min(at * self.step + (self.step - side) // 2, length - side))
            for at, length in ((column, self.slide.width), (row, self.slide.height))
        )
        patch = self.slide.read_scaled(Box(x, y, side, side), _LOOK_PIXELS, _LOOK_PIXELS)
        return CloseLook.of(densities(patch, self.glass))

    def _is_covered(self, density: Densities, looks: list[CloseLook]) -> Mask:
        """Tell the pixels under a mark from dark tissue that only touches it."""
        ink, inked = np.median([(look.gaps, look.middle) for look in looks], axis=0)
        dark_enough = (density > 0.75 * ink[:, None, None])[ink > 0.6 * ink.max()].all(axis=0)
        added = inked - self.usual
        past_halfway = np.tensordot(added, density, 1) > added @ (inked + self.usual) / 2
        over_glass = abs(density - ink[:, None, None]).max(axis=0) < 0.25 * ink.max()
        return np.asarray(dark_enough & (past_halfway | over_glass))


def _even(pixels: Pixels, most_bend: int) -> Mask:
    """Tell where green is level or slopes smoothly, down and across."""
    green = np.pad(pixels[..., 1].astype(np.int16), 1, "edge")
    down, across = np.diff(green[:, 1:-1], 2, axis=0), np.diff(green[1:-1], 2, axis=1)
    return np.asarray(abs(down) + abs(across) <= most_bend)


def _shared_by_squares(flags: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    """Return, for each square of pixels, the flags that all of them have."""
    for _ in range(side - 1):
        flags = flags[1:] & flags[:-1]
        flags = flags[:, 1:] & flags[:, :-1]
    return flags


def _solid(mask: Mask) -> Mask:
    """Return the mask without its specks and threads."""
    if not mask.any():
        return mask
    mask = opened(mask, 3)
    return mask & ~small_parts(mask, _SMALLEST_MARK)


def _suggested_marks(flags: NDArray[np.uint8], most: int) -> list[tuple[Pen, Mask]]:
    """Return the largest connected areas that suggest one pen, and are as wide as a stroke."""
    wide = Pen(int(np.bitwise_or.reduce(_shared_by_squares(flags, _THINNEST_STROKE), axis=None)))
    found = []
    for pen in wide:
        parts, _ = ndimage.label(opened((flags & np.uint8(pen)) > 0, 3))
        sizes = np.bincount(parts.ravel())
        numbers = np.flatnonzero(sizes[1:] > _SMALLEST_MARK) + 1
        found += [(sizes[number], pen, parts, number) for number in numbers]
    found.sort(key=lambda mark: -mark[0])
    return [(pen, parts == number) for _, pen, parts, number in found[:most]]


def _places_to_look(mark: Mask, density: Densities) -> list[list[int]]:
    """Return (row, column) of places well inside a mark, spread over its denser half."""
    (box,) = ndimage.find_objects(mark.view(np.uint8))
    depth = ndimage.distance_transform_cdt(np.pad(mark[box], 1))[1:-1, 1:-1]
    if depth.max() <= _THINNEST_STROKE // 2:
        return []
    inner = depth >= min(depth.max(), _LOOK_SIDE // 2 + 1)
    lightest = ndimage.minimum_filter(density[:, box[0], box[1]].sum(axis=0), _THINNEST_STROKE)
    places = np.argwhere(inner & (lightest >= np.median(lightest[inner])))
    chosen = ((np.arange(_LOOKS_AT_A_MARK) + 0.5) * len(places) / _LOOKS_AT_A_MARK).astype(int)
    return list((places[chosen] + (box[0].start, box[1].start)).tolist())


def _with_rims(cores: Mask, density: Densities) -> Mask:
    """Widen each mark for as long as its tint keeps fading, going by the median all round it.

    The median is deaf to a dark focus on one side, which a rule for each pixel would swallow.
    """
    marks, count = ndimage.label(cores)
    distance, nearest = ndimage.distance_transform_edt(~cores, return_indices=True)
    owners, rings = marks[tuple(nearest)], np.ceil(distance - 0.5)
    tint = density.sum(axis=0)
    widths = np.ones(count + 1)
    for width in range(2, _WIDEST_RIM + 1):
        ring = (rings == width) & (widths[owners] == width - 1)
        if not ring.any():
            break
        places = np.array(ring.nonzero())
        further = places + 3 * (places - nearest[:, ring]) / distance[ring]
        fading = tint[ring] - ndimage.map_coordinates(tint, further, order=0, mode="nearest")
        for number in np.unique(owners[ring]):
            around = fading[owners[ring] == number]
            if np.median(around) > _LEAST_FADING + around.std() / len(around) ** 0.5:
                widths[number] = width
    return np.asarray(rings <= widths[owners])


def _textured(density: Densities, ink: Mask) -> Mask:
    """Return the ink that has the grain of tissue. On glass it is smooth, but for its edge."""
    clearest = density.min(axis=0)
    rough = abs(clearest - ndimage.median_filter(clearest, 3)) > 0.04
    return ink & opened(closed(rough & ink, 5), 9)
