"""One-sided tests of whether something rises with the dose. The lowest dose comes first."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOST_PERMUTED = 19  # with more values above the lowest, the normal approximation holds

Groups = Sequence[Sequence[float]]


class DoseTest(NamedTuple):
    """One p-value. `test` is `trend`, or the dose that was set against the controls."""

    test: str
    method: str
    p_value: float


def incidence_tests(groups: Mapping[str, Sequence[float]], control: str | None) -> list[DoseTest]:
    """Test groups of animals that are 1 if affected and 0 if not."""
    methods = ("exact Cochran-Armitage", cochran_armitage_p), ("Fisher's exact", fisher_p)
    return _tests(groups, control, *methods)


def rank_tests(groups: Mapping[str, Sequence[float]], control: str | None) -> list[DoseTest]:
    """Test groups of grades, areas or scores."""
    return _tests(groups, control, ("Jonckheere-Terpstra", trend_p), ("Mann-Whitney", trend_p))


def _tests(
    groups: Mapping[str, Sequence[float]],
    control: str | None,
    trend: tuple[str, Callable[[Groups], float]],
    pair: tuple[str, Callable[[Groups], float]],
) -> list[DoseTest]:
    tests = [DoseTest("trend", trend[0], trend[1](list(groups.values())))]
    if control and groups[control]:
        treated = ((dose, own) for dose, own in groups.items() if dose != control and own)
        tests += [DoseTest(dose, pair[0], pair[1]([groups[control], own])) for dose, own in treated]
    return tests


def cochran_armitage_p(groups: Groups) -> float:
    """Return the exact p-value, given the margins, with the doses scored 0, 1, 2 and so on."""
    from scipy import stats

    affected = np.array([round(sum(own)) for own in groups])
    total, rate = affected.sum(), affected.sum() / sum(map(len, groups))
    # The chance of each number of affected animals with each sum of their scores, group by group.
    chances = np.zeros((total + 1, total * (len(groups) - 1) + 1))
    chances[0, 0] = 1
    for score, group in enumerate(groups):
        before, chances = chances, np.zeros_like(chances)
        for count, chance in enumerate(
            stats.binom.pmf(range(min(len(group), total) + 1), len(group), rate)
        ):
            shifted = chances[count:, count * score :]
            shifted += chance * before[: len(shifted), : shifted.shape[1]]
    return float(chances[total, affected @ range(len(groups)) :].sum() / chances[total].sum())


def fisher_p(pair: Groups) -> float:
    from scipy import stats

    table = [(round(sum(own)), len(own) - round(sum(own))) for own in pair]
    return float(stats.fisher_exact(table, alternative="less").pvalue)


def trend_p(groups: Groups) -> float:
    """Return the Jonckheere-Terpstra test's p-value. For two groups that is Mann and Whitney's."""
    from scipy import stats

    sizes, values = np.array(list(map(len, groups))), np.concatenate(groups)
    doses, raised = np.repeat(range(len(groups)), sizes), np.flatnonzero(values > values.min())
    if not raised.size:
        return 1.0
    if len(raised) > _MOST_PERMUTED:
        return float(stats.kendalltau(doses, values, alternative="greater").pvalue)
    # Any number of healthy animals tie at an area of 0. Their pairs follow from the groups' sizes.
    below_less_above = 2 * sizes.cumsum() - sizes - sizes.sum()
    lower, higher = np.nonzero(values[raised, None] < values[raised])

    def rising_pairs(shuffled: NDArray[np.intp], axis: int) -> NDArray[np.float64]:
        own = shuffled[..., raised].astype(int)
        among_raised = np.sign(own[..., higher] - own[..., lower]).sum(axis)
        return np.asarray(below_less_above[own].sum(axis) + among_raised, float)

    options = {"permutation_type": "pairings", "alternative": "greater", "rng": 0}
    return float(stats.permutation_test([doses], rising_pairs, **options).pvalue)
