"""What tells each colour of pen from stain, on the overview and in a close look.

A pen is a filter on the coverslip: it tints even the clearest gaps of the tissue below, which a
stain leaves bright. So the overview only suggests a pen, and the colour of those gaps decides.
"""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.geometry import Mask
from napari_slide2pixel.tissue.colours import Densities

_MOST_GRAIN, _GRAIN_OF_GLASS = 0.009, 0.004


class Pen(IntFlag):
    """Flags for the pens that an overview pixel may lie under."""

    BLUE = 1
    """Or green."""
    ORANGE = 2
    RED = 4
    VIOLET = 8
    BLACK = 16
    EVEN = 32
    """Opaque or on glass, so that no tissue shows, and not the pink of colloid or serum."""


def suggested_pens(density: Densities, usual: Densities, even: Mask) -> NDArray[np.uint8]:
    """Return each pixel's `Pen` flags, given the density of the slide's usual tissue."""
    red, green, blue = density
    more_red, more_green, more_blue = (density[channel] - usual[channel] for channel in range(3))
    least = np.minimum(more_red, more_blue)
    suggestions = {
        Pen.BLUE: _is_blue(density) | ((more_red > 0.3) & (more_red > more_green)),
        Pen.ORANGE: _is_orange(density) | ((more_blue > 0.5) & (more_blue > more_green + 0.3)),
        Pen.RED: _is_red(density) | ((more_blue > more_red + 0.7) & (blue > 0.55 * green)),
        Pen.VIOLET: (more_green > 0.45) & (blue < 0.55 * green),
        Pen.BLACK: (least > 0.35) & (least > 0.55 * more_green),
        Pen.EVEN: even & (_is_unlike_tissue(density) | _is_deep(density) | _is_thin_red(density)),
    }
    flags = np.zeros(red.shape, np.uint8)
    for pen, where in suggestions.items():
        flags |= where * np.uint8(pen)
    return flags


def has_pens_hue(pen: Pen, density: Densities) -> Mask:
    """Tell which pixels of a proven mark are pen by their hue, however thin the ink is there."""
    tests = {Pen.BLUE: _is_blue, Pen.ORANGE: _is_orange, Pen.RED: _is_red}
    if pen in tests:
        return tests[pen](density)
    return np.full(density.shape[1:], pen == Pen.EVEN)


@dataclass(frozen=True)
class CloseLook:
    """The densities of a patch a few nuclei wide, seen finely enough to show the gaps."""

    gaps: Densities
    middle: Densities
    darkest: Densities
    grain: float
    """How far a pixel usually is from its neighbours' mean, in the roughest channel."""

    @classmethod
    def of(cls, density: Densities) -> "CloseLook":
        """Sum up a (3, rows, columns) patch."""
        ordered = np.sort(density.reshape(3, -1)).T
        gaps, middle, darkest = (ordered[int(share * len(ordered))] for share in (0.03, 0.5, 0.97))
        softened = np.log(np.exp(-density) + 0.1)  # or a dark channel's noise would be grain
        grain = np.abs(np.diff(softened, 2)).mean(axis=(1, 2)).max() / 2
        return cls(gaps, middle, darkest, float(grain))

    def shows(self, pen: Pen, usual: Densities) -> bool:
        """Tell whether the patch lies under this pen."""
        red, green, blue = self.gaps
        if self.grain < _MOST_GRAIN and _is_deep(self.middle):
            return True
        if self.grain < _GRAIN_OF_GLASS and _is_thin_red(self.middle):
            return True
        is_opaque = (self.darkest - self.gaps).max() < 0.3 * self.middle.max()
        if is_opaque and _is_unlike_tissue(self.middle):
            return True
        # Staining more densely darkens gaps and cells in proportion. A filter adds to both.
        strongest = self.gaps.argmax()
        veil = self.gaps[strongest] / max(self.middle[strongest], 0.1)
        if veil < 0.5:
            return False
        match pen:
            case Pen.BLUE:
                least = max(0.12, 0.22 * green) if veil > 0.7 else 0.35
                return bool(red > max(0.5, 0.7 * usual[0], green + least))
            case Pen.ORANGE:
                return bool(blue > 0.6 and blue > green + 0.3)
            case Pen.RED:
                if blue - red > 1.3 and blue + red > 0.85 * green:
                    return True
                # Thinner ink is as red as packed blood, which has gaps and shows no nuclei.
                has_nuclei = self.darkest[0] - self.middle[0] > 0.35
                is_red = red > 0.1 and blue > max(0.72 * green, red + 0.75, red + 0.7 * usual[1])
                return bool(is_red and (has_nuclei or (veil > 0.85 and blue > red + 0.95)))
            case Pen.VIOLET:
                return bool(green > max(0.9, 0.7 * usual[1]) and blue < 0.37 * green)
            case Pen.BLACK:
                least = 0.7 if veil > 0.75 else 1.15
                return bool(self.gaps.min() > max(least, 0.6 * usual[1], 0.7 * self.gaps.max()))
        return False


def _is_blue(density: Densities) -> Mask:
    """Tell where more red is absorbed than green, as neither stain does."""
    return np.asarray(density[0] > density[1] + 0.2)


def _is_orange(density: Densities) -> Mask:
    return np.asarray(density[2] > density[1] + 0.25)


def _is_red(density: Densities) -> Mask:
    red, green, blue = density
    return np.asarray((blue > red + 0.7) & (blue > 0.55 * green))


def _is_thin_red(density: Densities) -> Mask:
    """Tell the colour of thin red ink, which is that of blood as well."""
    red, green, blue = density
    return np.asarray((blue > red + 0.4) & (blue > 0.78 * green))


def _is_deep(density: Densities) -> Mask:
    """Tell dark colours and full red, which tissue has only with the grain of its cells."""
    red, green, blue = density
    return np.asarray((density.min(axis=0) > 0.8) | ((blue > red + 0.95) & (blue > 0.72 * green)))


def _is_unlike_tissue(density: Densities) -> Mask:
    """Tell the colours that nothing smooth in tissue has, such as colloid, serum or mucus."""
    red, green, blue = density
    least, most = density.min(axis=0), density.max(axis=0)
    return np.asarray(
        ((red > green + 0.13) & (green > 0.1))
        | _is_orange(density)
        | ((green > 0.5) & (red > 0.3 * green) & (blue < 0.35 * green))
        | ((least > 0.4) & (least > 0.8 * most))
    )
