import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from napari_slide2pixel.statistics.dose_tests import cochran_armitage_p, fisher_p, trend_p


def groups(affected, sizes):
    return [[1] * count + [0] * (size - count) for count, size in zip(affected, sizes, strict=True)]


def test_none_one_and_three_of_four():
    # Of the 495 ways to place four among twelve, 1 has all in the top group and 16 are as seen.
    assert cochran_armitage_p(groups([0, 1, 3], [4, 4, 4])) == pytest.approx(17 / 495)


def test_graubard_and_korns_malformations_with_equally_spaced_scores():
    table = groups([48, 38, 5, 1, 1], [17114, 14502, 793, 127, 38])
    assert cochran_armitage_p(table) == pytest.approx(0.104, abs=1e-3)


def test_fishers_tea_tasting():
    assert fisher_p(groups([1, 3], [4, 4])) == pytest.approx(17 / 70)


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=4), min_size=2, max_size=4))
def test_the_trend_is_a_tail_of_the_multivariate_hypergeometric(animals):
    sizes, seen = list(map(len, animals)), list(map(sum, animals))

    def score(counts):
        return sum(dose * count for dose, count in enumerate(counts))

    tables = itertools.product(*(range(size + 1) for size in sizes))
    tail = [each for each in tables if sum(each) == sum(seen) and score(each) >= score(seen)]
    expected = stats.multivariate_hypergeom.pmf(tail, sizes, sum(seen)).sum()
    assert cochran_armitage_p(animals) == pytest.approx(expected)


def test_two_groups_get_mann_and_whitneys_test():
    control, treated = [1, 2, 4], [3, 5, 6, 7]
    expected = stats.mannwhitneyu(treated, control, alternative="greater", method="exact").pvalue
    assert trend_p([control, treated]) == pytest.approx(expected)
