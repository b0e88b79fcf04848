"""How far several people's label files agree."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from a3e.errors import A3EError

from ..stats import cohen_kappa, fleiss_kappa
from .cases import Case, Key, class_name, is_binary, keyed


def measure_agreement(files: Mapping[str, Sequence[Case]]) -> dict[str, Any]:
    """If anyone answered only yes or no, everyone is compared on that."""
    kinds = list(map(is_binary, files.values()))
    labels = {name: _labels(cases, any(kinds)) for name, cases in files.items()}
    ratings: dict[Key, list[str]] = {}
    for own in labels.values():
        for key, label in own.items():
            ratings.setdefault(key, []).append(label)
    if not (shared := [given for given in ratings.values() if len(given) > 1]):
        raise A3EError("No pair has a label in two of the files, so there is nothing to compare.")
    return {
        "files": list(files),
        "pairs": len(shared),
        "labelled_once": len(ratings) - len(shared),
        "fleiss_kappa": fleiss_kappa(shared),
        "between": [
            {"first": first, "second": second} | _between(labels[first], labels[second])
            for first, second in combinations(labels, 2)
        ],
    }


def _labels(cases: Sequence[Case], binary: bool) -> dict[Key, str]:
    return {key: class_name(c.gold, binary) for key, c in keyed(cases) if c.gold is not None}


def _between(first: Mapping[Key, str], second: Mapping[Key, str]) -> dict[str, Any]:
    shared = [key for key in first if key in second]
    return {
        "pairs": len(shared),
        "agreement": fmean(first[key] == second[key] for key in shared) if shared else None,
        "kappa": cohen_kappa([first[key] for key in shared], [second[key] for key in shared]),
    }
