"""Agreement beyond chance. It is None where undefined: with no items, or one label in all."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean


def cohen_kappa(first: Sequence[Hashable], second: Sequence[Hashable]) -> float | None:
    """Between two raters, who labelled the same items in the same order."""
    if not first:
        return None
    observed = fmean(one == other for one, other in zip(first, second, strict=True))
    theirs = Counter(second)
    chance = sum(count * theirs[label] for label, count in Counter(first).items())
    return _beyond_chance(observed, chance / len(first) ** 2)


def fleiss_kappa(ratings: Iterable[Sequence[Hashable]]) -> float | None:
    """`ratings` holds each item's labels. Items with fewer than two are left out."""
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
