"""From a file's samples to the 8-bit RGB that both the viewer and the model see."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_slide2pixel.geometry import Pixels

Samples = NDArray[Any]
"""Of shape (height, width, channels), in the file's own type."""

_DIMMEST_GLASS, _USUAL_GLASS = 0.7, 0.96  # as shares of full light


def white_of(samples: Samples) -> float:
    """Return the value of full light. Cameras put 10, 12 or 14 bits into 16-bit files."""
    brightest = float(np.percentile(np.nan_to_num(samples[..., :3]), 99.9))  # not a hot pixel
    if samples.dtype.kind == "f" and brightest <= 1.5:
        return 1.0
    full = float(2 ** max(8, int(brightest).bit_length()) - 1)
    if full > 255 and brightest < _DIMMEST_GLASS * full:
        # Shading correction lifts glass a little past the camera's range, into one more bit.
        return brightest / _USUAL_GLASS
    return full


def rgb_order(names: Sequence[object], colours: Sequence[int | None]) -> list[int] | None:
    """Return the channels that hold red, green and blue, by their names or else their colours.

    A colour is 0xRRGGBB. The answer is None unless the first three channels are these three.
    """
    named = [_primary_named(str(name)) for name in names[:3]]
    coloured = [_primary_of(colour or 0) for colour in colours[:3]]
    for primaries in (named, coloured):
        if set(primaries) == {0, 1, 2}:
            return [primaries.index(primary) for primary in range(3)]
    return None


def _primary_named(name: str) -> int | None:
    words = set(re.findall("[a-z]+", name.lower()))
    found = [n for n, word in enumerate(("red", "green", "blue")) if words & {word, word[0]}]
    return found[0] if len(found) == 1 else None


def _primary_of(colour: int) -> int | None:
    parts = list((colour & 0xFFFFFF).to_bytes(3))
    _, second, strongest = sorted(parts)
    return parts.index(strongest) if strongest > 1.5 * second else None


def ycbcr_as_rgb(samples: Samples) -> Pixels:
    picture = Image.frombytes("YCbCr", samples.shape[1::-1], samples.tobytes())
    return np.asarray(picture.convert("RGB"))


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
