"""From a mask's pixels to their outline."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.geometry import Box, Mask


def traced(mask: Mask, box: Box) -> BaseGeometry:
    """Return exactly the area of a mask's pixels, where the mask is spread over a box."""
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    runs = shapely.box(columns[::2], rows[::2], columns[1::2], rows[::2] + 1)
    area = shapely.simplify(shapely.union_all(runs), 0)
    height, width = mask.shape
    return shapely.transform(
        area, lambda xy: xy * (box.width, box.height) / (width, height) + box[:2]
    )
