"""Every figure for every run, as plain data."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from a3e.schema import Item
from a3e.stimuli import spatial as stimuli

from .humans import count_choices, human_scores, human_sets, item_agreement
from .labels import label_scores
from .material import Labels, Material, Run, Trial
from .measures import Shares, aligned, compare, paired_test, preferences, shares_of, spearman


@dataclass(frozen=True)
class Scores:
    runs: list[Item]
    humans: list[Item]
    sets: dict[str, Shares]


def score(material: Material, seed: int = 0) -> Scores:
    sets, people = human_sets(material.answers), material.human_labels
    runs = dict(zip(_names(material.runs), material.runs, strict=True))
    scored = []
    for (name, rendering, prompting), run in runs.items():
        regular = runs.get((name, rendering, "regular")) if prompting != "regular" else None
        shares = _imputed(run.trials)
        against = {each: _against(sets[each], shares, regular, seed) for each in sets}
        scored.append(
            _described(name, run, shares) | against | _labelled(run, shares, sets, people)
        )
    humans = human_scores(sets, material.answers, seed)
    if people:
        humans[1]["labels"] = label_scores(people, {})
    return Scores(scored, humans, sets)


def _names(runs: list[Run]) -> list[tuple[str, str, str]]:
    """What tells each run from the others in a table. A second run of a condition gets a number."""
    seen: Counter[tuple[str, str, str]] = Counter()
    names = []
    for run in runs:
        name = f"{run.model} (composite)" if run.layout == "composite" else run.model
        seen[key := (name, run.rendering, run.prompting)] += 1
        names.append((f"{name} #{seen[key]}" if seen[key] > 1 else name, *key[1:]))
    return names


def _valid_counts(trials: list[Trial]) -> dict[str, list[int]]:
    return count_choices((trial.verb, trial.choice) for trial in trials)


def _imputed(trials: list[Trial]) -> Shares:
    """A verb's invalid answers join its commonest direction. With no valid one it is removed."""
    asked, shares = Counter(trial.verb for trial in trials), {}
    for verb, counts in _valid_counts(trials).items():
        if any(counts):
            counts[counts.index(max(counts))] += asked[verb] - sum(counts)
            shares[verb] = shares_of(counts)
    return shares


def _described(name: str, run: Run, shares: Shares) -> Item:
    trials, counts = run.trials, _valid_counts(run.trials)
    valid = [trial.choice for trial in trials if trial.choice]
    return {
        "name": name,
        **{
            key: getattr(run, key)
            for key in ("model", "rendering", "prompting", "layout", "source")
        },
        "arrow_check": run.arrow_check,
        "responses": len(trials),
        "failed": run.failed,
        "invalid_percent": _percent([not trial.choice for trial in trials]),
        "first_try_invalid_percent": _percent([not trial.first_choice for trial in trials]),
        "prose_percent": _percent([trial.from_prose for trial in trials]),
        "verbs_with_invalid": len({trial.verb for trial in trials if not trial.choice}),
        "verbs_removed": len(counts) - len(shares),
        "valid_counts": counts,
        "choice_percent": {
            way: _percent([each == way for each in valid]) for way in stimuli.DIRECTIONS
        },
        "position_bias": _position_bias(trials),
        "agreement": item_agreement(shares),
    }


def _percent(flags: list[bool]) -> float | None:
    return 100 * sum(flags) / len(flags) if flags else None


def _position_bias(trials: list[Trial]) -> Item:
    """Equal use of the places is expected only if each direction stood in each equally often."""
    places = [trial.shown.index(trial.choice) for trial in trials if trial.choice and trial.shown]
    shown = Counter((trial.verb, *each) for trial in trials for each in enumerate(trial.shown))
    asked = Counter(trial.verb for trial in trials)
    is_balanced = all(4 * count == asked[verb] for (verb, *_), count in shown.items())
    counts = np.bincount(places, minlength=4) if places else None
    return {
        "percent": [_percent([place == each for place in places]) for each in range(4)],
        "p": float(stats.chisquare(counts).pvalue) if is_balanced and counts is not None else None,
    }


def _against(people: Shares, shares: Shares, regular: Run | None, seed: int) -> Item:
    found = compare(people, shares, seed) | {"categories": _by_category(people, shares)}
    if regular and shares:
        found["versus_regular"] = paired_test(people, _imputed(regular.trials), shares, seed)
    return found


def _by_category(people: Shares, shares: Shares) -> dict[str, Item]:
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for verb, norm in stimuli.norms().items():
        if verb in people and verb in shares:
            for category in (norm.concreteness, norm.axis, f"{norm.concreteness} {norm.axis}"):
                groups[category][verb] = people[verb]
    return {category: _matches(group, shares) for category, group in groups.items()}


def _matches(people: Shares, shares: Shares) -> Item:
    """Five verbs are too few for a correlation, so categories count matching preferences."""
    truth, guess = aligned(people, shares)
    same = {name: best == preferences(guess)[name] for name, best in preferences(truth).items()}
    return {
        "verbs": len(truth),
        "same_concept": float(same["f1_concept"].mean()),
        "same_axis": float(same["f1_direction"].mean()),
        "vertical_share": float(guess[:, 4].mean()),
        "human_vertical_share": float(truth[:, 4].mean()),
    }


def _labelled(run: Run, shares: Shares, sets: dict[str, Shares], people: Labels) -> Item:
    if not run.labels:
        return {}
    labels = label_scores(run.labels, people)
    # Labels and choices are compared with the same people: those who wrote the analogies.
    per_verb = {
        verb: {"labels": rho, "choices": spearman(sets["bueno"][verb][:4], shares[verb][:4])[0]}
        for verb, rho in labels["spearman_by_verb"].items()
        if verb in shares and verb in sets["bueno"]
    }
    return {"labels": labels, "per_verb": per_verb}
