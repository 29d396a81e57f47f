"""Telling an unfinished copy, which has the file's full length but ends in zeros.

Decoded, those zeros are black. A scanner's fill is black too, but it lies around the picture, and
never starts in the middle of a row.
"""

import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from napari_slide2pixel.geometry import Box, Mask, Pixels, ceil_div
from napari_slide2pixel.slides.level import Level, StoredLevel
from napari_slide2pixel.slides.tiff_level import TiffLevel

_FEW = 16  # so many zero bytes, black pixels or black rows can end a sound file
_WIDEST_MARGIN = 1 / 3  # of the picture's height, for fill that lies only below it


def ends_in_lost_pixels(level: TiffLevel) -> bool:
    if level.is_compressed:
        return any(map(_is_cut_stream, level.last_segments()))
    columns, rows = (
        ceil_div(level.width, level.block_width),
        ceil_div(level.height, level.block_height),
    )
    discoloured, zeros = 0, 0
    for row, column in itertools.product(reversed(range(rows)), reversed(range(columns))):
        if not level.is_stored(column, row):
            continue
        left, top = column * level.block_width, row * level.block_height
        samples = level.checked_samples(column, row)[: level.height - top, : level.width - left]
        pixels = samples.reshape(-1, samples.shape[-1])
        written = np.flatnonzero(pixels[:, -1] if level.is_planar else pixels.any(axis=-1))
        end = int(written[-1]) + 1 if written.size else 0
        zeros += len(pixels) - end
        # In a planar file the last colour is lost first, and the others stay.
        rest = pixels[end:, :3]
        discoloured += int(np.count_nonzero(np.ptp(rest, axis=-1)))
        if discoloured > _FEW:
            return True
        if end:
            y, x = divmod(end - 1, samples.shape[1])
            block = Box(left, top, samples.shape[1], samples.shape[0])
            return zeros > _FEW and _is_cut_at(level, block, left + x, top + y)
    return zeros > 0


def files_end_in_lost_pixels(files: Iterable[Path], levels: Sequence[StoredLevel]) -> bool:
    """Tell whether files end in zeros, for formats in which the order of the pixels is unknown."""
    if not any(map(_ends_in_zeros, files)):
        return False
    return any(
        not level.read(level.width - 1, level.height - 1, 1, 1).any()
        and level.read(0, 0, level.width, 1).any(axis=-1).all()
        for level in levels
    )


def _ends_in_zeros(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        return not any(file.read())


def _is_cut_stream(data: bytes) -> bool:
    written = data.rstrip(b"\0")
    is_padded_jpeg = written.endswith(b"\xff\xd9")
    return len(data) - len(written) > _FEW and not is_padded_jpeg


def _is_cut_at(level: TiffLevel, block: Box, x: int, y: int) -> bool:
    """Tell whether the last pixel that was written, in `block`, ends a copy or the picture."""
    if _stops_in_mid_row(_blank(level, Box(block.x, y - 3, block.width, 4))):
        return True
    if _has_fill_above(level, y):
        return False
    if x + 1 < block.x + block.width:
        return True
    rows_below = level.height - 1 - y
    is_level = x + 1 == level.width and _blank(level, Box(0, y + 1, level.width, 1)).all()
    if is_level and rows_below <= _FEW:
        return False
    is_whole_block = y + 1 == block.y + block.height
    if not (is_level or is_whole_block) or rows_below > _WIDEST_MARGIN * level.height:
        return True
    return _is_stained(level, Box(0, y, x + 1, 1)) or _is_stained(
        level, Box(x + 1, block.y - 1, level.width - x - 1, 1)
    )


class _Opacity(Level):
    """A level's alpha as grey, since what is transparent is otherwise read as white."""

    def __init__(self, level: TiffLevel) -> None:
        super().__init__(level.width, level.height, level.block_width, level.block_height)
        self._level = level

    def decode(self, column: int, row: int) -> Pixels:
        if not self._level.is_stored(column, row):
            return np.zeros((self.block_height, self.block_width, 3), np.uint8)
        return (self._level.checked_samples(column, row)[..., [-1] * 3] > 0).astype(np.uint8)


def _blank(level: TiffLevel, box: Box) -> Mask:
    return np.asarray(~(_Opacity(level) if level.alpha else level).read(*box).any(axis=-1))


def _stops_in_mid_row(blank: Mask) -> bool:
    """Tell whether the last of a few rows starts like those above, but alone stops early."""
    if blank.all(axis=1).any():
        return False
    starts, margins = blank.argmin(axis=1), blank[:, ::-1].argmin(axis=1)
    is_steady = np.ptp(starts) <= _FEW // 2 and np.ptp(margins[:-1]) <= _FEW // 4
    return bool(is_steady and margins[-1] - margins[-2] > _FEW)


def _has_fill_above(level: TiffLevel, y: int) -> bool:
    """Look along the top edge, and down both sides as far as all was written."""
    bottom = y if level.block_width >= level.width else y - y % level.block_height - 1
    if bottom < 1:
        return False
    rows = np.unique(np.linspace(0, bottom - 1, 64).astype(int)).tolist()
    sides = [_blank(level, Box(x, row, 1, 1)).item() for row in rows for x in (0, level.width - 1)]
    return bool(np.mean(sides) > 0.02 or _blank(level, Box(0, 0, level.width, 1)).mean() > 0.02)


def _is_stained(level: TiffLevel, line: Box) -> bool:
    red, green, blue = level.read(*line)[0].astype(int).T
    return bool(np.count_nonzero(np.maximum(red, blue) - green > 24) > _FEW)
