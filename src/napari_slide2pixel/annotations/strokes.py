"""Outlines that were drawn in several strokes, with the pen lifted between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

WIDEST_GAP = 30  # pixels, as in ASAP


@dataclass(frozen=True)
class Stroke:
    """A line that was drawn without lifting the pen, which may be part of an outline."""

    points: NDArray[np.float64]
    class_name: str = ""
    text: str = ""
    is_line: bool = False
    """Whether it encloses nothing, unless other strokes close it."""

    @property
    def gap(self) -> float:
        return float(np.hypot(*(self.points[-1] - self.points[0]))) if len(self.points) else 0

    @property
    def length(self) -> float:
        return float(np.hypot(*np.diff(self.points, axis=0).T).sum())


def joined(strokes: Sequence[Stroke]) -> list[Stroke]:
    """Return strokes with the open ones joined where their ends meet."""
    whole = [stroke for stroke in strokes if stroke.gap <= WIDEST_GAP]
    for chain in _chains([stroke for stroke in strokes if stroke.gap > WIDEST_GAP]):
        points = np.vstack([stroke.points for stroke in chain])
        is_closed = Stroke(points).gap <= WIDEST_GAP
        # Neighbouring polygons that do not repeat their first vertex are no strokes.
        if not is_closed and all(stroke.gap < stroke.length / 2 for stroke in chain):
            whole += chain
            continue
        whole.append(
            Stroke(
                points,
                next((stroke.class_name for stroke in chain if stroke.class_name), ""),
                next((stroke.text for stroke in chain if stroke.text), ""),
                not is_closed and all(stroke.is_line for stroke in chain),
            )
        )
    return whole


def _chains(strokes: Sequence[Stroke]) -> Iterator[list[Stroke]]:
    """Yield runs of strokes, each turned to start where the last one ends."""
    partners, used = _partners(strokes), set()
    # Free ends come first, so that only a ring is entered midway.
    for start in sorted(range(2 * len(strokes)), key=partners.__contains__):
        chain = []
        end: int | None = start
        while end is not None and end // 2 not in used:
            used.add(end // 2)
            stroke = strokes[end // 2]
            chain.append(replace(stroke, points=stroke.points[::-1]) if end % 2 else stroke)
            end = partners.get(end ^ 1)
        if chain:
            yield chain


def _partners(strokes: Sequence[Stroke]) -> dict[int, int]:
    """Pair the ends, nearest first. Stroke n has the ends 2n and 2n + 1."""
    ends = np.array([stroke.points[[0, -1]] for stroke in strokes]).reshape(-1, 2)
    distances, others = map(np.asarray, KDTree(ends).query(ends, k=6))
    near = np.nonzero(distances <= WIDEST_GAP)
    pairs = zip(distances[near].tolist(), near[0].tolist(), others[near].tolist(), strict=True)
    partners: dict[int, int] = {}
    for _, end, other in sorted(pairs):
        classes = {strokes[each // 2].class_name for each in (end, other)} - {""}
        if end != other and len(classes) < 2 and not partners.keys() & {end, other}:
            partners[end], partners[other] = other, end
    return partners
