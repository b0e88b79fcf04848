"""The study's measures: choices and labels against people's, verb by verb."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean, pstdev

import numpy as np

from a3e.stimuli.spatial.design import DIRECTIONS, LABELS
from a3e.stimuli.spatial.verbs import norms

from .. import stats
from ..stats import Array, Interval
from .data import Labels

CORRELATED = (*DIRECTIONS, "axis")
MEASURES = (*CORRELATED, "f1_concept", "f1_direction")
MAIN_MEASURES = {
    "axis": "axis Spearman",
    "f1_concept": "concept F1",
    "f1_direction": "direction F1",
}
FEWEST_FOR_INTERVALS = 10
"""Resamples of fewer verbs vary too little: three right answers would give 1.00 to 1.00."""
_RESAMPLES = 1000

Shares = Mapping[str, Sequence[float]]
"""For each verb, the shares of up, down, left, right, vertical and horizontal."""


@dataclass
class Gain:
    """What a run gains in one measure over the same model's regular run, on the same verbs."""

    verbs: int
    gain: float | None
    interval: Interval
    p: float | None
    """Of a paired permutation test, which is exact for up to 13 verbs."""
    p_corrected: float | None = None
    """By Holm's method, over all runs, human sets and main measures that were scored together."""


@dataclass(frozen=True)
class Category:
    """How often the preferences of one category of verbs match people's."""

    verbs: int
    same_concept: float
    same_axis: float
    vertical_share: float
    human_vertical_share: float


@dataclass(frozen=True)
class Comparison:
    """Choices against those of one human set, over the verbs that both have."""

    verbs: int
    spearman: dict[str, float | None]
    """Across verbs, for `up`, `down`, `left`, `right` and `axis`, which is the vertical share."""
    spearman_p: dict[str, float | None]
    f1_concept: float | None
    """The weighted F1 of each verb's preferred direction."""
    f1_direction: float | None
    """The same for its preferred axis."""
    intervals: dict[str, Interval]
    """95% bootstrap intervals over verbs, for each correlation and F1."""
    categories: dict[str, Category]
    human_baseline: dict[str, float | None] | None = None
    """What the other published human set scores in the run's place, on the same verbs."""
    versus_regular: dict[str, Gain] | None = None

    def value(self, measure: str) -> float | None:
        """A correlation or an F1, by its name in `intervals`."""
        return self.spearman[measure] if measure in CORRELATED else getattr(self, measure)


@dataclass(frozen=True)
class Agreement:
    """The chance that two answers about a verb are the same, from 0.25 to 1."""

    mean: float | None
    sd: float | None
    verbs: dict[str, float]


@dataclass(frozen=True)
class LabelScores:
    """The types of a source's analogies. What needs people's labels is None without them."""

    analogies: int
    shares: dict[str, float]
    internal_coherence: float
    """The mean share of each verb's commonest type."""
    entropy: float
    js_divergence: float | None
    """From people's shares. Like the entropy, it is in bits."""
    spearman: float | None
    f1: float | None
    spearman_by_verb: dict[str, float | None]


def shares_of(counts: Sequence[int], total: int | None = None) -> list[float]:
    """Axes are summed before dividing, so that equal sums stay tied."""
    up, down, left, right = counts
    return [count / (total or sum(counts)) for count in (*counts, up + down, left + right)]


def item_agreement(shares: Shares) -> Agreement:
    verbs = {verb: sum(s * s for s in row[:4]) / sum(row[:4]) ** 2 for verb, row in shares.items()}
    values = list(verbs.values())
    return Agreement(fmean(values), pstdev(values), verbs) if verbs else Agreement(None, None, {})


def compare(people: Shares, model: Shares, seed: int) -> Comparison:
    truth, guess = _aligned(people, model)
    tests = [stats.spearman(truth[:, at], guess[:, at], seed) for at in range(len(CORRELATED))]
    found = measured(people, model)
    return Comparison(
        verbs=len(truth),
        spearman={name: rho for name, (rho, _) in zip(CORRELATED, tests, strict=True)},
        spearman_p={name: p for name, (_, p) in zip(CORRELATED, tests, strict=True)},
        f1_concept=found["f1_concept"],
        f1_direction=found["f1_direction"],
        intervals=_intervals(_measures(truth, guess, _resamples(len(truth), seed))),
        categories=_categories(people, model),
    )


def measured(people: Shares, model: Shares, *others: Shares) -> dict[str, float | None]:
    """Every measure, over the verbs that `others` have too."""
    truth, guess, *_ = _aligned(people, model, *others)
    return _defined(_measures(truth, guess, np.ones(len(truth))))


def gains(people: Shares, regular: Shares, other: Shares, seed: int) -> dict[str, Gain]:
    truth, before, after = _aligned(people, regular, other)
    count, twice, both = len(truth), np.vstack([truth, truth]), np.vstack([after, before])

    def gain(swapped: Array) -> Array:
        chosen = np.concatenate([~swapped, swapped], -1).astype(float)
        first, second = _measures(twice, both, np.stack([chosen, 1 - chosen]))
        return np.asarray(first - second)

    drawn = _resamples(count, seed)
    intervals = _intervals(_measures(truth, after, drawn) - _measures(truth, before, drawn))
    found = _defined(gain(np.zeros(count, bool)))
    p = _defined(stats.paired_p_value(gain, count, seed, times=999))
    # Ten times the permutations are exact for few verbs, and leave a small p room to be corrected.
    if 2**count < 9999 or any((p[name] or 1) < 0.03 for name in MAIN_MEASURES):
        p = _defined(stats.paired_p_value(gain, count, seed, times=9999))
    return {
        name: Gain(count, found[name], intervals[name], None if found[name] is None else p[name])
        for name in MEASURES
    }


def label_scores(labels: Labels, people: Labels) -> LabelScores:
    """Over the four types, as shares."""
    from scipy.spatial.distance import jensenshannon
    from scipy.stats import entropy

    pooled = _pooled(labels)
    common = {
        v: (_label_shares(people[v]), _label_shares(labels[v])) for v in labels if v in people
    }
    correlations = {verb: correlation(*pair) for verb, pair in common.items()}
    return LabelScores(
        analogies=sum(counts.total() for counts in labels.values()),
        shares=dict(zip(LABELS, pooled, strict=True)),
        internal_coherence=fmean(max(_label_shares(counts)) for counts in labels.values()),
        entropy=float(entropy(pooled, base=2)),
        js_divergence=float(jensenshannon(pooled, _pooled(people), 2) ** 2) if people else None,
        # As in the paper, a verb whose correlation is undefined counts as 0.
        spearman=fmean(rho or 0 for rho in correlations.values()) if common else None,
        f1=fmean(_overlap(*pair) for pair in common.values()) if common else None,
        spearman_by_verb=correlations,
    )


def correlation(one: Sequence[float], other: Sequence[float]) -> float | None:
    rho = stats.resampled_spearman(np.array(one), np.array(other), np.ones(len(one)))
    return None if np.isnan(rho) else float(rho)


def _aligned(*sets: Shares) -> list[Array]:
    """The verbs that all sets have, in the first one's order."""
    verbs = [verb for verb in sets[0] if all(verb in each for each in sets)]
    return [np.array([each[verb] for verb in verbs]).reshape(-1, 6) for each in sets]


def _preferences(shares: Array) -> tuple[Array, Array]:
    """Each verb's direction and axis. `argmax` takes the first of equals, as the study does."""
    return shares[:, :4].argmax(-1), shares[:, 4:].argmax(-1)


def _measures(truth: Array, guess: Array, counts: Array) -> Array:
    """MEASURES along the last axis, for resamples that hold each verb `counts` times."""
    if not counts.size:
        return np.full((*counts.shape[:-1], len(MEASURES)), np.nan)
    columns = range(len(CORRELATED))
    rhos = [stats.resampled_spearman(truth[:, at], guess[:, at], counts) for at in columns]
    # Any two verbs correlate perfectly.
    rhos = [np.where(counts.sum(-1) < 3, np.nan, rho) for rho in rhos]
    pairs = zip(_preferences(truth), _preferences(guess), strict=True)
    return np.stack([*rhos, *(stats.resampled_f1(*pair, counts) for pair in pairs)], -1)


@lru_cache(maxsize=8)
def _resamples(count: int, seed: int) -> Array:
    """Verbs are resampled, since the answers about one verb are not independent."""
    drawn = list(stats.resamples(count, seed, _RESAMPLES * (count >= FEWEST_FOR_INTERVALS)))
    counts = [np.bincount(draw, minlength=count) for draw in drawn]
    return np.array(counts, float).reshape(len(drawn), count)


def _intervals(estimates: Array) -> dict[str, Interval]:
    return dict(zip(MEASURES, map(stats.percentile_interval, estimates.T), strict=True))


def _defined(values: Array) -> dict[str, float | None]:
    return {n: None if np.isnan(x) else float(x) for n, x in zip(MEASURES, values, strict=True)}


def _categories(people: Shares, model: Shares) -> dict[str, Category]:
    """Five verbs are too few for a correlation, so categories count matching preferences."""
    groups: dict[str, dict[str, Sequence[float]]] = defaultdict(dict)
    for verb, norm in norms().items():
        if verb in people and verb in model:
            for name in (norm.concreteness, norm.axis, f"{norm.concreteness} {norm.axis}"):
                groups[name][verb] = people[verb]
    return {name: _category(*_aligned(group, model)) for name, group in groups.items()}


def _category(truth: Array, guess: Array) -> Category:
    concept, axis = np.equal(_preferences(truth), _preferences(guess))
    means = (float(each.mean()) for each in (concept, axis, guess[:, 4], truth[:, 4]))
    return Category(len(truth), *means)


def _pooled(labels: Labels) -> list[float]:
    return _label_shares(sum(labels.values(), Counter()))


def _label_shares(counts: Counter[str]) -> list[float]:
    return [counts[label] / counts.total() for label in LABELS]


def _overlap(people: list[float], model: list[float]) -> float:
    """The paper's F1 of two sets of shares."""
    pairs = zip(people, model, strict=True)
    return fmean(2 * min(pair) / sum(pair) if any(pair) else 1 for pair in pairs)
