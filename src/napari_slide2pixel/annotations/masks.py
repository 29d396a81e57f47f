"""Mask images as regions: a class for each label or colour, in the mask's own pixels."""

import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from napari_slide2pixel.annotations.frames import MaskFrame
from napari_slide2pixel.annotations.mask_files import MaskFile, opened_mask
from napari_slide2pixel.annotations.regions import Colour, Region
from napari_slide2pixel.annotations.tracing import patches
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.geometry import Box

MOST_VALUES, MOST_RUNS = 64, 3 * 10**6
_TRANSPARENT, _BLACK, _WHITE, _GREY_STEP = -(2**40), 0, 0xFFFFFF, 0x010101
_FAULTS = (ValueError, LookupError, TypeError, RuntimeError, SyntaxError, OSError, struct.error)


@dataclass(frozen=True, slots=True)
class _Runs:
    """A block's pixels, row after row, as runs of one value."""

    box: Box
    values: NDArray[np.int64]
    lengths: NDArray[np.int64]


def read_mask(path: Path) -> tuple[list[Region], MaskFrame]:
    try:
        with opened_mask(path) as mask:
            blocks, areas = _packed(path, mask)
    except _FAULTS as error:
        raise Slide2PixelError(f"{path} is a damaged mask ({error}). Export it again.") from error
    classes = _classes(mask, areas)
    regions = [Region(area, *classes[value]) for value, area in _areas(blocks, classes)]
    return regions, MaskFrame(mask.width, mask.height)


def _packed(path: Path, mask: MaskFile) -> tuple[list[_Runs], Counter[int]]:
    """Return the blocks and each value's pixel count. No time goes on tracing a refused file."""
    blocks, areas, runs = [], Counter[int](), 0
    for x, y, pixels in mask.blocks:
        flat = pixels.reshape(-1, pixels.shape[2])
        changes = np.flatnonzero(flat[1:] != flat[:-1]) // flat.shape[1] + 1
        starts = np.unique(np.append(changes, 0))
        if flat.dtype.kind == "f" and not (np.isfinite(flat) & (flat == flat.round())).all():
            raise Slide2PixelError(f"{path} holds fractions. A mask has whole-number labels.")
        values, lengths = _values(flat[starts], mask), np.diff(starts, append=len(flat))
        blocks.append(_Runs(Box(x, y, *pixels.shape[1::-1]), values, lengths))
        distinct, places = np.unique(values, return_inverse=True)
        areas.update(dict(zip(distinct.tolist(), np.bincount(places, lengths), strict=True)))
        if len(areas) > MOST_VALUES:
            raise Slide2PixelError(
                f"{path} has over {MOST_VALUES} values or colours, so it is no mask of classes. "
                "Save a mask with one for each class, without smoothing or JPEG compression."
            )
        if (runs := runs + len(changes) // flat.shape[1]) > MOST_RUNS:
            raise Slide2PixelError(
                f"{path} is past the limit of {MOST_RUNS:,} changes of class along its rows. "
                "Save the mask at a larger downsample."
            )
    return blocks, areas


def _values(pixels: NDArray[Any], mask: MaskFile) -> NDArray[np.int64]:
    """Return one number for each pixel: its label, or its colour as 0xRRGGBB."""
    samples = pixels.astype(np.int64)
    values = samples[:, :3] @ (1 << 16, 1 << 8, 1) if mask.has_colours else samples[:, 0]
    has_alpha = samples.shape[1] in (2, 4)
    return np.where(samples[:, -1] == 0, _TRANSPARENT, values) if has_alpha else values


def _classes(mask: MaskFile, areas: Mapping[int, int]) -> dict[int, tuple[str, Colour | None]]:
    """Return the name and colour of each value but the background's."""
    values = sorted(areas.keys() - {_TRANSPARENT})
    if _TRANSPARENT in areas and values == [_BLACK]:  # painted in black on a clear layer
        return {_BLACK: ("Label 1", None)}
    if mask.palette is not None:
        colours = {n: int.from_bytes(bytes(mask.palette[n : n + 1].ravel())) for n in values}
        is_ordered = not mask.palette[0].any()
        background = 0 if is_ordered else _background(colours, areas)
        return {n: (f"Label {n}", _rgb(colours[n])) for n in values if n != background}
    if mask.has_colours and any(value % _GREY_STEP for value in values):
        background = _background(dict(zip(values, values, strict=True)), areas)
        return {n: (f"#{n:06x}", _rgb(n)) for n in values if n != background}
    labels = {n: n // _GREY_STEP if mask.has_colours else n for n in values if n}
    is_binary = list(labels.values()) in ([255], [65535])
    return {n: (f"Label {1 if is_binary else label}", None) for n, label in labels.items()}


def _background(colours: Mapping[int, int], areas: Mapping[int, int]) -> int:
    """Return the value that is black or white, the commoner if both occur, else 0."""
    plain = [value for value, colour in colours.items() if colour in (_BLACK, _WHITE)]
    return max(plain, key=areas.__getitem__, default=0)


def _rgb(packed: int) -> Colour:
    red, green, blue = packed.to_bytes(3)
    return red, green, blue


def _areas(blocks: Sequence[_Runs], wanted: Collection[int]) -> Iterator[tuple[int, BaseGeometry]]:
    """Yield each connected area with its value, joined across blocks."""
    on_edges = defaultdict(list)
    for block in blocks:
        x, y, width, height = block.box
        if len(block.values) == 1:
            if (value := int(block.values[0])) in wanted:
                on_edges[value].append(shapely.box(x, y, x + width, y + height))
            continue
        labels = np.repeat(block.values, block.lengths).reshape(height, width)
        values, areas = patches(labels, x, y)
        on_edge = (shapely.bounds(areas) == (x, y, x + width, y + height)).any(axis=1)
        for value, area, is_cut in zip(values.tolist(), areas, on_edge, strict=True):
            if value in wanted and is_cut:
                on_edges[value].append(area)
            elif value in wanted:
                yield value, area
    for value, pieces in on_edges.items():
        for area in shapely.get_parts(shapely.union_all(pieces)):
            yield value, shapely.simplify(area, 0)
