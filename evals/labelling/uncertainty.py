"""Intervals and tests. Pairs with one base story stand or fall together, so stories are drawn."""

import math
from collections.abc import Sequence

import numpy as np

from .metrics import Array

RESAMPLES = 2000
_Z = 1.959964

Interval = list[float] | None


def by_story(stories: Sequence[str], values: Array) -> Array:
    """The sum of the rows of `values` for each base story, whatever the order of the rows."""
    numbers = {story: number for number, story in enumerate(sorted(set(stories)))}
    sums = np.zeros((len(numbers), *values.shape[1:]))
    np.add.at(sums, [numbers[story] for story in stories], values)
    return sums


def bootstrap(sums: Array, seed: int) -> Array:
    """Totals over base stories drawn with replacement. One story gives nothing to draw from."""
    random, count = np.random.default_rng(seed), len(sums)
    draws = (random.integers(count, size=count) for _ in range(RESAMPLES if count > 1 else 0))
    totals = [np.bincount(draw, minlength=count) @ sums.reshape(count, -1) for draw in draws]
    return np.reshape(totals, (-1, *sums.shape[1:]))


def interval(estimates: Array) -> Interval:
    return np.percentile(estimates, [2.5, 97.5]).tolist() if len(estimates) else None


def mean_interval(stories: Sequence[str], values: Sequence[float], seed: int) -> Interval:
    totals = bootstrap(by_story(stories, np.column_stack([values, np.ones(len(values))])), seed)
    return interval(totals[:, 0] / totals[:, 1])


def paired_p_value(stories: Sequence[str], differences: Sequence[float], seed: int) -> float:
    """Two-sided, from swapping the two methods story by story; exact for up to 13 stories."""
    from scipy.stats import permutation_test  # Takes a second, and one method needs no test.

    sums = by_story(stories, np.array(differences))
    if np.count_nonzero(sums) < 2:
        return 1.0
    test = permutation_test(
        (sums[sums != 0],), np.sum, permutation_type="samples", batch=200, rng=seed
    )
    return float(test.pvalue)


def wilson(right: float, count: float) -> Interval:
    """For a share. Unlike a bootstrap, it admits doubt when every one of a few is right."""
    if not count:
        return None
    spread = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4)
    ends = ((right + _Z**2 / 2 + side) / (count + _Z**2) for side in (-spread, spread))
    return [min(1.0, max(0.0, end)) for end in ends]
