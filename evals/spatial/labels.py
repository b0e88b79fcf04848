"""How the types of a source's analogies compare with those of people's."""

from collections import Counter
from statistics import fmean
from typing import Any

from scipy import stats
from scipy.spatial.distance import jensenshannon

from a3e.stimuli import spatial as stimuli

from .material import Labels
from .measures import spearman


def label_scores(labels: Labels, people: Labels) -> dict[str, Any]:
    """Over the four labels, as shares. Whatever needs people's labels is None without them."""
    pooled = _pooled(labels)
    common = {
        verb: (_shares(people[verb]), _shares(labels[verb])) for verb in labels if verb in people
    }
    correlations = {verb: spearman(*pair)[0] for verb, pair in common.items()}
    return {
        "analogies": sum(counts.total() for counts in labels.values()),
        "shares": dict(zip(stimuli.LABELS, pooled, strict=True)),
        "internal_coherence": fmean(max(_shares(counts)) for counts in labels.values()),
        "entropy": float(stats.entropy(pooled, base=2)),
        "js_divergence": float(jensenshannon(pooled, _pooled(people), 2) ** 2) if people else None,
        # As in the paper, a verb whose correlation is undefined counts as 0.
        "spearman": fmean(rho or 0 for rho in correlations.values()) if common else None,
        "f1": fmean(_f1(*pair) for pair in common.values()) if common else None,
        "spearman_by_verb": correlations,
    }


def _pooled(labels: Labels) -> list[float]:
    return _shares(sum(labels.values(), Counter()))


def _shares(counts: Counter[str]) -> list[float]:
    return [counts[label] / counts.total() for label in stimuli.LABELS]


def _f1(people: list[float], model: list[float]) -> float:
    pairs = zip(people, model, strict=True)
    return fmean(2 * min(pair) / sum(pair) if any(pair) else 1 for pair in pairs)
