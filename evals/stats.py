"""Intervals, tests and agreement. A figure that is undefined is None.

SciPy takes a second to load, so each function that needs it imports it: scoring one annotated
file needs none of them.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from statistics import NormalDist, fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
_Z = NormalDist().inv_cdf(0.975)
_FEWEST_FOR_T_TEST = 20

Array = NDArray[Any]
Interval = list[float] | None


def wilson(right: float, count: float) -> Interval:
    """The 95% interval of a share. Unlike a bootstrap, it admits doubt when all are right."""
    if not count:
        return None
    spread = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4)
    ends = ((right + _Z**2 / 2 + side) / (count + _Z**2) for side in (-spread, spread))
    return [min(1.0, max(0.0, end)) for end in ends]


def lower_bound(right: ArrayLike, count: ArrayLike, risk: float = 0.05) -> Array:
    """Clopper and Pearson's one-sided bound on a share, which is too high with chance `risk`."""
    from scipy.special import betaincinv

    bound = betaincinv(np.asarray(right), np.subtract(count, right) + 1, risk)
    return np.asarray(np.nan_to_num(bound))


def resamples(count: int, seed: int, times: int = RESAMPLES) -> Iterator[Array]:
    """Positions drawn with replacement. A single item gives nothing to draw from."""
    random = np.random.default_rng(seed)
    return (random.integers(count, size=count) for _ in range(times if count > 1 else 0))


def percentile_interval(estimates: Array) -> Interval:
    """The middle 95%. Where many estimates are undefined, the rest would look too sure."""
    if not len(estimates) or np.isnan(estimates).mean() > 0.05:
        return None
    return [float(end) for end in np.nanpercentile(estimates, [2.5, 97.5])]


def group_sums(groups: ArrayLike, values: Array) -> Array:
    """The sum of the rows of `values` for each group, whatever the order of the rows."""
    names, numbers = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), *values.shape[1:]))
    np.add.at(sums, numbers, values)
    return sums


def bootstrap_totals(sums: Array, seed: int) -> Array:
    """Totals over groups drawn with replacement, since a group's items are not independent."""
    count = len(sums)
    flat = sums.reshape(count, -1)
    totals = [np.bincount(draw, minlength=count) @ flat for draw in resamples(count, seed)]
    return np.reshape(totals, (-1, *sums.shape[1:]))


def mean_interval(groups: ArrayLike, values: ArrayLike, seed: int) -> Interval:
    """The 95% bootstrap interval of a mean, drawing whole groups."""
    sums = group_sums(groups, np.column_stack([values, np.ones_like(values)]))
    totals = bootstrap_totals(sums, seed)
    return percentile_interval(totals[:, 0] / totals[:, 1])


def paired_p_value(
    gain: Callable[[Array], Array], count: int, seed: int, times: int = 9999
) -> Array:
    """A two-sided permutation test of two sets of results on the same `count` items.

    `gain` takes a stack of masks that say at which items the two are swapped, and returns one
    figure or a row of figures for each mask. The test is exact while 2**count is at most `times`.
    """
    from scipy.stats import permutation_test

    def size(signs: Array, axis: int) -> Array:
        # An undefined gain counts against the finding.
        return np.asarray(np.nan_to_num(np.abs(gain(signs < 0)), nan=1e300))

    if count < 2:
        return np.ones_like(gain(np.zeros(count, bool)), float)
    test = permutation_test(
        (np.ones(count),),
        size,
        permutation_type="samples",
        alternative="greater",
        n_resamples=times,
        batch=100,
        rng=seed,
    )
    return np.asarray(test.pvalue)


def spearman(one: ArrayLike, other: ArrayLike, seed: int = 0) -> tuple[float | None, float | None]:
    """The correlation and its two-sided p, which is by permutation for fewer than 20 items."""
    from scipy import stats

    first, second = stats.rankdata(np.asarray(one)), stats.rankdata(np.asarray(other))
    if len(first) < 3 or not (np.ptp(first) and np.ptp(second)):
        return None, None
    found = stats.spearmanr(first, second)
    if len(first) >= _FEWEST_FOR_T_TEST:
        return float(found.statistic), float(found.pvalue)
    test = stats.permutation_test(
        (first,),
        lambda ranks, axis: np.abs(ranks @ (second - second.mean())),
        permutation_type="pairings",
        alternative="greater",
        rng=seed,
    )
    return float(found.statistic), float(test.pvalue)


def resampled_spearman(one: Array, other: Array, counts: Array) -> Array:
    """The correlation in many resamples at once, each a row of how often it holds each item.

    Ranks are products of the counts, so nothing is sorted. A constant side gives NaN.
    """
    first, second = (counts @ np.sign(values[:, None] - values) for values in (one, other))
    weighted = counts * first
    spread = np.vecdot(weighted, first) * np.vecdot(counts * second, second)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.vecdot(weighted, second) / np.sqrt(spread))


def resampled_f1(truth: Array, guess: Array, counts: Array) -> Array:
    """F1, weighted by the true classes' sizes, in resamples given as for `resampled_spearman`."""
    actual, predicted = (each[:, None] == np.unique(truth) for each in (truth, guess))
    size, guessed, right = (counts @ each for each in (actual, predicted, actual & predicted))
    return np.asarray(np.vecdot(size, 2 * right / np.maximum(size + guessed, 1)) / size.sum(-1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for making all these tests, in the order given."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in corrected[np.argsort(order)]]


def auc(is_positive: ArrayLike, scores: ArrayLike) -> float | None:
    """How often a positive item has a higher score than a negative one. A tie counts half."""
    mask, values = np.asarray(is_positive, bool), np.asarray(scores)
    positive, negative = values[mask], np.sort(values[~mask])
    if not (len(positive) and len(negative)):
        return None
    below = np.searchsorted(negative, positive) + np.searchsorted(negative, positive, "right")
    return float(below.mean() / 2 / len(negative))


def cohen_kappa(first: Sequence[Hashable], second: Sequence[Hashable]) -> float | None:
    """Agreement beyond chance of two raters, who labelled the same items in the same order."""
    if not first:
        return None
    observed = fmean(one == other for one, other in zip(first, second, strict=True))
    theirs = Counter(second)
    chance = sum(count * theirs[label] for label, count in Counter(first).items())
    return _beyond_chance(observed, chance / len(first) ** 2)


def fleiss_kappa(ratings: Iterable[Sequence[Hashable]]) -> float | None:
    """The same for any raters. `ratings` holds each item's labels; lone labels are left out."""
    items = [Counter(labels) for labels in ratings if len(labels) > 1]
    if not items:
        return None
    observed = fmean(
        sum(n * (n - 1) for n in item.values()) / (item.total() * (item.total() - 1))
        for item in items
    )
    overall = Counter(label for item in items for label in item.elements())
    return _beyond_chance(observed, sum(n * n for n in overall.values()) / overall.total() ** 2)


def _beyond_chance(observed: float, chance: float) -> float | None:
    return (observed - chance) / (1 - chance) if chance < 1 else None
