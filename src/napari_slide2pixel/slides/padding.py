"""Levels whose size is rounded up to whole tiles, and so does not give their downsample."""

import math
from collections.abc import Sequence
from typing import TypeVar

from napari_slide2pixel.slides.level import Level

AnyLevel = TypeVar("AnyLevel", bound=Level)
Size = tuple[int, int]

_ROUNDING = 1.5  # in a level's own pixels
_WIDEST_PADDING = 1024


def unpadded(
    levels: Sequence[AnyLevel], spacings: Sequence[float | None], tile: Size | None = None
) -> list[AnyLevel]:
    """Return the levels without their padding, given what the file says of their pixel sizes.

    A level whose downsample stays in doubt is left out, as a finer one can stand in for it.
    """
    base, kept = levels[0], [levels[0]]
    for level, spacing in zip(levels[1:], spacings[1:], strict=True):
        stated = spacing / spacings[0] if spacing and spacings[0] else None
        if downsample := _downsample(base, level, stated, tile):
            trim(base, level, downsample)
            kept.append(level)
    return kept


def _downsample(base: Level, level: Level, stated: float | None, tile: Size | None) -> float | None:
    """Return the true downsample; 1 where the size can be taken as it is, and None in doubt."""
    by_size, possible = base.width / level.width, padded_downsamples(base, level, tile)
    is_usual = _is_unpadded(base, level, 2 ** round(math.log2(by_size)))
    if stated and fits(base, level, stated := nominal(base, level, stated), (_WIDEST_PADDING,) * 2):
        spare = min(level.width - base.width / stated, level.height - base.height / stated)
        if not is_usual:
            return stated if spare >= -_ROUNDING else None
        if stated in possible:
            return None
    if is_usual or not possible:
        return 1
    return possible[0] if len(possible) == 1 and not _is_unpadded(base, level, by_size) else None


def padded_downsamples(base: Level, level: Level, tile: Size | None = None) -> list[int]:
    """Return the powers of two at which `base`, rounded up to whole tiles, has the level's size."""
    across, down = tile or (level.block_width, level.block_height)
    return [
        factor
        for factor in (2**power for power in range(1, 13))
        if level.width == across * math.ceil(base.width // factor / across)
        and level.height == down * math.ceil(base.height // factor / down)
        and not _is_unpadded(base, level, factor)
    ]


def nominal(base: Level, level: Level, downsample: float) -> float:
    """Return a ratio of two stated pixel sizes without the error of their rounding."""
    if _is_unpadded(base, level, downsample):
        return downsample
    whole = round(downsample)
    return whole if math.isclose(downsample, whole, rel_tol=0.01) else downsample


def _is_unpadded(base: Level, level: Level, downsample: float) -> bool:
    return fits(base, level, downsample, (0, 0))


def fits(base: Level, level: Level, downsample: float, tile: Size) -> bool:
    """Tell whether the level covers what `base` does, but for up to a tile of padding on either."""
    if downsample <= 1:
        return False
    spare = level.width - base.width / downsample, level.height - base.height / downsample
    return all(
        -side / downsample - _ROUNDING <= extra <= side + _ROUNDING
        for extra, side in zip(spare, tile, strict=True)
    )


def trim(base: Level, level: Level, downsample: float) -> None:
    """Give a padded level the size that its downsample implies, since napari goes by sizes."""
    if downsample > 1 and not _is_unpadded(base, level, downsample):
        level.width, level.height = (
            max(1, round(side / downsample)) for side in (base.width, base.height)
        )
        level.downsample = downsample
