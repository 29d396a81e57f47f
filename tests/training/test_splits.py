import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.training.splits import balancing, split_slides


def split(labels, studies, seed=0):
    return split_slides(np.array(labels), studies, [""] * len(labels), seed)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3)), max_size=25), st.integers(0, 99))
def test_no_study_is_in_two_parts_and_every_part_has_both_classes(counts, seed):
    counts = [(2, 1), (3, 1), (1, 1), *counts]
    slides = [(label, f"S{n}") for n, c in enumerate(counts) for label in [0] * c[0] + [1] * c[1]]
    labels, studies = map(np.array, zip(*slides, strict=True))
    result = split(labels, studies.tolist(), seed)
    assert result.by == "study"
    for fold in result.folds:
        parts = (fold.training, fold.validation, fold.test)
        assert sorted(np.concatenate(parts)) == list(range(len(labels)))
        assert sum(len(set(studies[part])) for part in parts) == len(set(studies))
        assert all(set(labels[part]) == {0, 1} for part in parts)
    tested = np.concatenate([fold.test for fold in result.folds])
    assert len(set(tested)) == len(tested)


def test_ten_studies_give_five_folds_of_80_10_10():
    result = split([0, 0, 1] * 10, [f"S{n // 3}" for n in range(30)])
    sizes = [(len(f.training), len(f.validation), len(f.test)) for f in result.folds]
    assert (sizes, result.notes) == ([(24, 3, 3)] * 5, [])


def test_a_lesser_split_says_so():
    assert "only 3 folds" in split([0, 1] * 3, list("AABBCC")).notes[0]
    assert "no study column" in split([0, 1] * 10, [""] * 20).notes[0]
    assert "split is by slide" in split([0, 1] * 10, list("AB" * 10)).notes[0]


def test_labels_of_one_class_are_refused():
    with pytest.raises(Slide2PixelError, match="one class"):
        split([0] * 9, [""] * 9)


def test_a_slide_with_no_label_for_the_other_lesion_is_not_taken_to_lack_it():
    labels, other = np.repeat([[1, 1, 0], [1, np.nan, 0]], [30, 6, 100], axis=1)
    copies, bond = balancing(labels.astype(int), other[:, None])
    assert (len(copies), bond) == (0, 1)
