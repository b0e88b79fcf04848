"""Comparing two sets of choices, verb by verb: correlations, F1, intervals and a paired test."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.metrics import f1_score

from a3e.stimuli import spatial as stimuli

RESAMPLES = 1000
CORRELATED = (*stimuli.DIRECTIONS, "axis")
MEASURES = (*CORRELATED, "f1_concept", "f1_direction")
_FEWEST_VERBS = 3

Array = NDArray[Any]
Shares = Mapping[str, Sequence[float]]
"""For each verb, the shares of up, down, left, right, vertical and horizontal."""


def shares_of(counts: Sequence[int], total: int | None = None) -> list[float]:
    """Axes are summed before dividing, so that equal sums stay tied."""
    up, down, left, right = counts
    return [count / (total or sum(counts)) for count in (*counts, up + down, left + right)]


def aligned(*sets: Shares) -> list[Array]:
    """The verbs that all sets have, in the first one's order."""
    verbs = [verb for verb in sets[0] if all(verb in each for each in sets)]
    return [np.array([each[verb] for verb in verbs]).reshape(-1, 6) for each in sets]


def preferences(shares: Array) -> dict[str, Array]:
    """`argmax` takes the first of equals, which is the study's rule for ties."""
    return {"f1_concept": shares[..., :4].argmax(-1), "f1_direction": shares[..., 4:].argmax(-1)}


def spearman(one: Iterable[float], other: Iterable[float]) -> tuple[float | None, float | None]:
    """The correlation and its two-sided p; a constant side gives neither."""
    first, second = list(one), list(other)
    if len(first) < _FEWEST_VERBS or len(set(first)) == 1 or len(set(second)) == 1:
        return None, None
    found = stats.spearmanr(first, second)
    return float(found.statistic), float(found.pvalue)


def compare(people: Shares, model: Shares, seed: int) -> dict[str, Any]:
    truth, guess = aligned(people, model)
    found = {name: spearman(truth[:, at], guess[:, at]) for at, name in enumerate(CORRELATED)}
    return {
        "verbs": len(truth),
        "spearman": {name: rho for name, (rho, _) in found.items()},
        "spearman_p": {name: p for name, (_, p) in found.items()},
        **{name: _f1(best, preferences(guess)[name]) for name, best in preferences(truth).items()},
        "intervals": _intervals(truth, guess, seed),
    }


def paired_test(people: Shares, regular: Shares, other: Shares, seed: int) -> dict[str, Any]:
    """What `other` gains, and how often swapping the two runs at random verbs gains as much."""
    truth, before, after = aligned(people, regular, other)
    if len(truth) < _FEWEST_VERBS:
        return {name: {"gain": None, "p": None} for name in MEASURES}
    swapped = np.random.default_rng(seed).random((1 + RESAMPLES, len(truth), 1)) < 0.5
    swapped[0] = False
    both = np.stack([np.where(swapped, before, after), np.where(swapped, after, before)])
    gains = {name: each[0] - each[1] for name, each in measure_many(truth, both).items()}
    return {name: _significance(gain) for name, gain in gains.items()}


def measure_many(truth: Array, guess: Array) -> dict[str, Array]:
    """Every measure on whole stacks of resamples; scipy and scikit-learn take one at a time."""
    first, second = _centred_ranks(truth), _centred_ranks(guess)
    with np.errstate(invalid="ignore"):
        rho = np.vecdot(first, second) / np.sqrt(
            np.vecdot(first, first) * np.vecdot(second, second)
        )
    chosen = preferences(guess)
    f1 = {name: _many_f1(best, chosen[name]) for name, best in preferences(truth).items()}
    return {name: rho[..., at] for at, name in enumerate(CORRELATED)} | f1


def _centred_ranks(shares: Array) -> Array:
    columns = np.ascontiguousarray(np.swapaxes(shares[..., :5], -1, -2))
    return np.asarray(stats.rankdata(columns, axis=-1) - (columns.shape[-1] + 1) / 2)


def _many_f1(truth: Array, guess: Array) -> Array:
    total = np.zeros(())
    for kind in range(len(stimuli.DIRECTIONS)):
        actual, predicted = truth == kind, guess == kind
        sizes = np.maximum(actual.sum(-1) + predicted.sum(-1), 1)
        total = total + actual.mean(-1) * 2 * (actual & predicted).sum(-1) / sizes
    return total


def _f1(truth: Array, guess: Array) -> float | None:
    return (
        float(f1_score(truth, guess, average="weighted", zero_division=0)) if len(truth) else None
    )


def _intervals(truth: Array, guess: Array, seed: int) -> dict[str, list[float] | None]:
    """95% percentile intervals. Verbs are resampled, since a verb's answers are not independent."""
    if len(truth) < _FEWEST_VERBS:
        return dict.fromkeys(MEASURES)
    drawn = np.random.default_rng(seed).integers(len(truth), size=(RESAMPLES, len(truth)))
    return {
        name: _interval(values) for name, values in measure_many(truth[drawn], guess[drawn]).items()
    }


def _interval(values: Array) -> list[float] | None:
    """A score that rests on a verb or two is often undefined, and what remains looks too sure."""
    is_sound = np.isnan(values).mean() <= 0.05
    return list(map(float, np.nanpercentile(values, (2.5, 97.5)))) if is_sound else None


def _significance(gains: Array) -> dict[str, float | None]:
    """The first gain is the observed one, and counts among the permutations."""
    if np.isnan(gains[0]):
        return {"gain": None, "p": None}
    as_large = np.abs(gains[~np.isnan(gains)]) >= abs(gains[0]) - 1e-12
    return {"gain": float(gains[0]), "p": float(as_large.mean())}
