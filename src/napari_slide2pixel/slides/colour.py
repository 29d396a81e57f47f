"""From a file's samples to the 8-bit RGB that both the viewer and the model see."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_slide2pixel.geometry import Pixels

Samples = NDArray[Any]
"""Of shape (height, width, channels), in the file's own type."""


def white_of(samples: Samples) -> float:
    """Return the value of full light. Cameras put 10, 12 or 14 bits into 16-bit files."""
    brightest = float(np.percentile(np.nan_to_num(samples[..., :3]), 99.9))  # not a hot pixel
    if samples.dtype.kind == "f" and brightest <= 1.5:
        return 1.0
    return float(2 ** max(8, int(brightest).bit_length()) - 1)


def as_rgb(samples: Samples, white: float = 255, *, alpha: bool = False) -> Pixels:
    """Return one channel as grey, and else the first three. What is transparent is white."""
    colours = samples[..., :-1] if alpha else samples
    if samples.dtype != np.uint8:
        scaled = np.nan_to_num(colours[..., :3] * np.float32(255 / white))
        colours = scaled.clip(0, 255).round().astype(np.uint8)
    if alpha and (opacity := samples[..., -1:]).min() < (opaque := max(white, opacity.max())):
        colours = (255 - (255 - colours) * (opacity / np.float32(opaque))).round().astype(np.uint8)
    return np.asarray(colours[..., :3] if colours.shape[-1] >= 3 else colours[..., [0, -1, 0]])


def channel_fault(channels: int) -> str | None:
    if channels == 3:
        return None
    held = "one channel" if channels == 1 else f"{channels} channels"
    return f"has {held}, where an H&E scan has red, green and blue"
