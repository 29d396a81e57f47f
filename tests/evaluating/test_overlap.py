import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_slide2pixel.evaluating import overlap


def picture(*rows):
    return np.array([[mark == "#" for mark in row] for row in rows])


MASK = picture("##..", "##..", "....", "....")
ANNOTATION = picture(".###", ".###", "....", "....")
NOTHING = np.zeros((4, 4), bool)


def test_figures_worked_out_on_paper():
    assert overlap.intersection(MASK, ANNOTATION) == 1
    assert overlap.intersection(MASK[::-1], ANNOTATION) == 0
    assert overlap.intersection_chance(MASK, ANNOTATION) == 3 / 4  # all shifts but two rows down
    assert overlap.precision(MASK, ANNOTATION, 0.75) == 2 / 4
    assert overlap.precision_chance(ANNOTATION) == 6 / 16
    assert overlap.overlap_iou(MASK, ANNOTATION) == 2 / 8


def test_iou_counts_the_overlap_only():
    assert overlap.overlap_iou(ANNOTATION, MASK, (2, 0)) == 1
    assert overlap.overlap_iou(MASK, ANNOTATION, (-2, 0)) == 1
    assert overlap.overlap_iou(ANNOTATION, MASK, (2, 1)) == 2 / 4


def test_undefined_is_never_zero():
    assert math.isnan(overlap.intersection(MASK, NOTHING))
    assert math.isnan(overlap.intersection_chance(MASK, NOTHING))
    assert math.isnan(overlap.precision(MASK, NOTHING, 0.75))
    assert math.isnan(overlap.precision_chance(NOTHING))
    assert math.isnan(overlap.overlap_iou(MASK, NOTHING, (2, 2)))


@given(st.integers(0, 999))
def test_chance_of_intersection_is_the_mean_over_shifts(seed):
    mask, annotation = np.random.default_rng(seed).random((2, 12, 12)) < 0.08
    annotation[0, 0] = True
    hits = [(np.roll(mask, shift, (0, 1)) & annotation).any() for shift in np.ndindex(12, 12)]
    assert overlap.intersection_chance(mask, annotation) == pytest.approx(np.mean(hits))


@pytest.mark.parametrize("threshold", [0.5, 0.9])
def test_random_masks_reach_the_chance_levels(threshold):
    first, second = np.random.default_rng(0).random((2, 512, 512)) >= threshold
    assert overlap.precision(first, second, threshold) == pytest.approx(1 - threshold, rel=0.05)
    chance = overlap.iou_chance(threshold)
    assert overlap.overlap_iou(first, second, (128, 0)) == pytest.approx(chance, rel=0.05)
