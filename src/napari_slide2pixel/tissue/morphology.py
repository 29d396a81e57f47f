"""Operations on masks with a square of a given side, in time that hardly grows with the side."""

import numpy as np
from scipy import ndimage

from napari_slide2pixel.geometry import Mask


def grown(mask: Mask, side: float) -> Mask:
    """Widen a mask by shifts that double in length, which is far quicker than a filter."""
    wider, radius = mask.copy(), _odd(side) // 2
    for lines in (wider, wider.T):
        reach = 0
        while reach < radius:
            shift = min(reach + 1, radius - reach)
            lines[shift:] |= lines[:-shift]
            lines[:-shift] |= lines[shift:]
            reach += shift
    return wider


def shrunk(mask: Mask, side: float) -> Mask:
    return ~grown(~mask, side)


def closed(mask: Mask, side: float) -> Mask:
    margin = _odd(side) // 2 + 1  # or the gap to the picture's border would be closed too
    return shrunk(grown(np.pad(mask, margin), side), side)[margin:-margin, margin:-margin]


def opened(mask: Mask, side: float) -> Mask:
    return grown(shrunk(mask, side), side)


def small_parts(mask: Mask, most_cells: float, *, enclosed: bool = False) -> Mask:
    """Return the connected parts up to a size; if `enclosed`, only those that touch no border."""
    parts, count = ndimage.label(mask)
    # In pieces, as bincount makes a 64-bit copy.
    sizes = sum(np.bincount(row, minlength=count + 1) for row in np.array_split(parts.ravel(), 16))
    small = np.asarray(sizes) <= most_cells
    small[0] = False
    if enclosed:
        small[parts[[0, -1]]] = small[parts[:, [0, -1]]] = False
    return np.asarray(small[parts])


def _odd(side: float) -> int:
    return 2 * int(side / 2) + 1
