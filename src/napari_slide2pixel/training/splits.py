"""Folds in which no study is in two parts, and every part has both classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.training.bags import Indices
from napari_slide2pixel.training.figures import SlideLabels, ranks_above_chance

FOLDS = 5
PARTS = 10  # one tests, one validates and eight train
FEWEST_PARTS = 3
_MOST_TIMES = 5


@dataclass(frozen=True)
class Fold:
    """The indices of one fold's training, validation and test slides."""

    training: Indices
    validation: Indices
    test: Indices


@dataclass(frozen=True)
class Split:
    """The slides divided into parts, from which the folds are made."""

    by: Literal["study", "animal", "slide"]
    parts: list[Indices]
    notes: list[str]
    """Where the split falls short of the paper's, in words for the user."""

    @property
    def folds(self) -> list[Fold]:
        count = len(self.parts)
        folds = []
        for test in (n * count // min(FOLDS, count) for n in range(min(FOLDS, count))):
            validation = (test + 1) % count
            rest = [part for n, part in enumerate(self.parts) if n not in (test, validation)]
            folds.append(Fold(np.concatenate(rest), self.parts[validation], self.parts[test]))
        return folds


def require_both_classes(labels: SlideLabels) -> None:
    healthy, lesion = np.bincount(labels, minlength=2)
    counts = f"{lesion} slides with the lesion and {healthy} without"
    if not (healthy and lesion):
        raise Slide2PixelError(f"The labels are of one class: {counts}. Training needs both.")
    if min(healthy, lesion) < FEWEST_PARTS:
        raise Slide2PixelError(
            f"There are {counts}. Training needs at least {FEWEST_PARTS} of each, and far more to "
            "be of use."
        )


def require_provable(labels: SlideLabels) -> None:
    """Refuse slides so few that even a perfect ranking of them could be chance."""
    require_both_classes(labels)
    if not ranks_above_chance(labels, np.arange(len(labels)) + len(labels) * labels * 1.0):
        raise Slide2PixelError(
            f"With {labels.sum()} slides with the lesion and {len(labels) - labels.sum()} without, "
            "even a perfect result could be chance. Five of each are enough to start, and far more "
            "are needed to be of use."
        )


def split_slides(
    labels: SlideLabels,
    studies: Sequence[str],
    animals: Sequence[str],
    seed: int,
    most_parts: int = PARTS,
) -> Split:
    """Split by study where the data allow it. An empty study or animal is an unknown one."""
    require_both_classes(labels)
    by: Literal["study", "animal", "slide"] = "study"
    notes = []
    parts = deal(labels, studies, most_parts, seed)
    if len(parts) < FEWEST_PARTS:
        by = "animal" if any(animals) else "slide"
        units = [
            repr((study, animal) if animal else index)
            for index, (study, animal) in enumerate(zip(studies, animals, strict=True))
        ]
        parts = deal(labels, units, most_parts, seed)
        if len(parts) < FEWEST_PARTS:
            raise Slide2PixelError(
                f"Training needs at least {FEWEST_PARTS} animals with the lesion and "
                f"{FEWEST_PARTS} without."
            )
        reason = "Too few studies have both classes" if any(studies) else "There is no study column"
        notes.append(f"{reason}, so the split is by {by}. Expect lower figures on a new study.")
    if len(parts) < FOLDS:
        notes.append(f"The data allow only {len(parts)} folds, split by {by}, in place of {FOLDS}.")
    return Split(by, parts, notes)


def balancing(labels: SlideLabels, others: NDArray[np.floating]) -> tuple[Indices, float]:
    """Return slides to count again, so that another lesion no longer tells of this one.

    `others` is (slides, lesions), with NaN where a label is unknown. The one to balance is that
    which is commonest with this lesion, against without it. The difference of those two shares is
    returned too.
    """
    with_it, without = (np.ma.masked_invalid(others[labels == n]).mean(axis=0) for n in (1, 0))
    bonds = np.ma.filled(with_it - without, 0)
    if not (bonds.size and bonds.max() > 0):
        return np.zeros(0, np.intp), 0.0
    known = np.flatnonzero(np.isfinite(others[:, bonds.argmax()]))
    labels, other, counts = (
        labels[known],
        others[known, bonds.argmax()].astype(int),
        np.zeros((2, 2)),
    )
    np.add.at(counts, (labels, other), 1)
    weights = counts.sum(axis=0) / counts.clip(1)
    times = (weights / weights.min(axis=1, keepdims=True)).round().clip(1, _MOST_TIMES)
    copies = np.repeat(known, times[labels, other].astype(int) - 1)
    return copies, float(bonds.max())


def deal(labels: SlideLabels, groups: ArrayLike, most_parts: int, seed: int) -> list[Indices]:
    """Deal whole groups into as many parts as can each hold both classes, evenly in size."""
    names, group_of = np.unique(groups, return_inverse=True)
    counts = np.zeros((len(names), 2), int)
    np.add.at(counts, (group_of, labels), 1)
    has = counts > 0
    part_count = min(most_parts, *has.sum(axis=0))
    if not part_count:
        return []

    order = np.random.default_rng(seed).permutation(len(names))
    # Groups with both classes go first, and large ones before small.
    order = order[np.lexsort((-counts[order].sum(axis=1), ~has[order].all(axis=1)))]
    filled = np.zeros((part_count, 2), int)
    part_of = np.empty(len(names), int)
    for group in order:
        fills_a_gap = ((filled == 0) & has[group]).sum(axis=1)
        crowding = (filled / counts.sum(axis=0)) @ (counts[group] / counts.sum(axis=0))
        part_of[group] = np.lexsort((crowding, -fills_a_gap))[0]
        filled[part_of[group]] += counts[group]
    return [np.flatnonzero(part_of[group_of] == part) for part in range(part_count)]
