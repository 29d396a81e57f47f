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
_MOST_FALSE_MARKS = 400  # bounds the time on a slide full of dark foci; each block has its share
_LEAST_FADING = 0.12  # in summed density, over three pixels
_STRIKING = 3.0  # summed over the channels: the distance from the usual density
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
        found = finder.ink_in(window, max(3, _MOST_FALSE_MARKS // len(suspect)))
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

    def ink_in(self, window: Window, most_false_marks: int) -> Mask:
        """Return a block's ink. After so many false marks, only striking ones get a look."""
        pixels = self.overview[window]
        density = densities(pixels, self.glass)
        flags = suggested_pens(density, self.usual, _even(pixels, 30))
        black = _solid(density.min(axis=0) > _BLACK)
        cores = small_parts(black, black.size, enclosed=True) if black.any() else black.copy()
        unscanned = black & ~cores  # has no rim
        contrast = abs(density - self.usual[:, None, None]).sum(axis=0)
        false_marks = 0
        for pen, box, mark in _suggested_marks(flags * ~unscanned, contrast):
            if cores[box][mark].mean() > 0.95:
                continue
            part = density[:, box[0], box[1]]
            corner = window[0].start + box[0].start, window[1].start + box[1].start
            striking = has_pens_hue(pen, part) | (contrast[box] > _STRIKING)
            if false_marks >= most_false_marks and (mark & striking).sum() < _SMALLEST_MARK:
                continue
            places = _places_to_look(mark, part) + corner
            looks = [self._look(*place) for place in places.tolist()]
            proofs = [look for look in looks if look.shows(pen, self.usual)]
            if 2 * len(proofs) > len(looks):
                cores[box] |= mark & (self._is_covered(part, proofs) | has_pens_hue(pen, part))
            elif looks:
                false_marks += 1
        cores = _solid(cores)
        if not cores.any():
            return unscanned
        cores |= small_parts(~cores, _LARGEST_PINHOLE, enclosed=True)
        return _with_rims(cores, density) | unscanned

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


def _suggested_marks(
    flags: NDArray[np.uint8], contrast: NDArray[np.float32]
) -> list[tuple[Pen, Window, Mask]]:
    """Return the areas that suggest one pen, each in its box. The most striking come first."""
    wide = Pen(int(np.bitwise_or.reduce(_shared_by_squares(flags, _THINNEST_STROKE), axis=None)))
    found = []
    for pen in wide:
        parts, _ = ndimage.label(opened((flags & np.uint8(pen)) > 0, 3))
        boxes = ndimage.find_objects(parts)
        for index in np.flatnonzero(np.bincount(parts.ravel())[1:] > _SMALLEST_MARK):
            found.append((pen, boxes[index], parts[boxes[index]] == index + 1))
    return sorted(found, key=lambda mark: -contrast[mark[1]][mark[2]].sum())


def _places_to_look(mark: Mask, density: Densities) -> NDArray[np.intp]:
    """Return (row, column) of places well inside a mark, spread over its denser half."""
    depth = ndimage.distance_transform_cdt(np.pad(mark, 1))[1:-1, 1:-1]
    if depth.max() <= _THINNEST_STROKE // 2:
        return np.empty((0, 2), np.intp)
    inner = depth >= min(depth.max(), _LOOK_SIDE // 2 + 1)
    lightest = ndimage.minimum_filter(density.sum(axis=0), _THINNEST_STROKE)
    places = np.argwhere(inner & (lightest >= np.median(lightest[inner])))
    shares = (np.arange(_LOOKS_AT_A_MARK) + 0.5) / _LOOKS_AT_A_MARK
    return places.take((shares * len(places)).astype(int), axis=0)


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
    rough = np.zeros_like(ink)
    for marked, lines in ((rough, clearest), (rough.T, clearest.T)):
        before, here, after = lines[:-2], lines[1:-1], lines[2:]
        beyond = np.maximum(here - np.maximum(before, after), np.minimum(before, after) - here)
        marked[1:-1] |= beyond > 0.04  # a peak or a dip, as the slope of a rim has not
    return ink & opened(closed(rough & ink, 5), 9)
