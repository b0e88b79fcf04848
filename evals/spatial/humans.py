"""The sets of people's choices, how much each agrees within itself, and how they compare."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import combinations
from statistics import fmean, pstdev
from typing import Any

from a3e.stimuli import spatial as stimuli

from .measures import Shares, compare, shares_of

_TENTHS_OF_A_PERCENT = 1000
_OLDEST = 130


def human_sets(answers: list[stimuli.Answer]) -> dict[str, Shares]:
    table = stimuli.norms().items()
    sets: dict[str, Shares] = {
        # The percentages stay as listed, though three verbs' do not add up to 100.
        "richardson": {verb: shares_of(n.richardson, _TENTHS_OF_A_PERCENT) for verb, n in table},
        "bueno": {verb: shares_of(norm.bueno) for verb, norm in table},
    }
    if counts := count_choices((answer.verb, answer.choice) for answer in answers):
        sets["survey"] = {verb: shares_of(each) for verb, each in counts.items()}
    return sets


def count_choices(choices: Iterable[tuple[str, str | None]]) -> dict[str, list[int]]:
    counts: dict[str, Counter[str | None]] = defaultdict(Counter)
    for verb, choice in choices:
        counts[verb][choice] += 1
    return {
        verb: [each[direction] for direction in stimuli.DIRECTIONS] for verb, each in counts.items()
    }


def item_agreement(shares: Shares) -> dict[str, Any]:
    """The chance that two answers about a verb are the same, from 0.25 to 1."""
    verbs = {verb: sum(s * s for s in row[:4]) / sum(row[:4]) ** 2 for verb, row in shares.items()}
    if not verbs:
        return {"mean": None, "sd": None, "verbs": {}}
    return {"mean": fmean(verbs.values()), "sd": pstdev(verbs.values()), "verbs": verbs}


def human_scores(
    sets: dict[str, Shares], answers: list[stimuli.Answer], seed: int
) -> list[dict[str, Any]]:
    """Each later set is scored against the earlier ones as a model would be: the yardstick."""
    scores: dict[str, dict[str, Any]] = {
        name: {"name": name, "agreement": item_agreement(shares)} for name, shares in sets.items()
    }
    for earlier, later in combinations(sets, 2):
        scores[later][earlier] = compare(sets[earlier], sets[later], seed)
    if answers:
        scores["survey"] |= {"answers": len(answers), "demographics": _demographics(answers)}
    return list(scores.values())


def _demographics(answers: list[stimuli.Answer]) -> dict[str, Any]:
    people = list({each.participant: each.traits for each in answers if each.participant}.values())
    said = {trait: [each.get(trait) or "not given" for each in people] for trait in stimuli.TRAITS}
    ages = list(filter(None, map(_years, said["age"])))
    said["age"] = [_decade(age) for age in said["age"]]
    return {
        "participants": len(people),
        "mean_age": fmean(ages) if ages else None,
        **{trait: dict(sorted(Counter(values).items())) for trait, values in said.items()},
    }


def _years(age: str) -> float | None:
    with suppress(ValueError):
        return float(age) if 0 < float(age) < _OLDEST else None
    return None


def _decade(age: str) -> str:
    """A form's own bands, such as 18-24, stay as they are."""
    years = _years(age)
    return f"{years // 10 * 10:.0f}-{years // 10 * 10 + 9:.0f}" if years else age
