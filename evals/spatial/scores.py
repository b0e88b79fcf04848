"""Every figure for each run and for each set of people."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from a3e.schema import Item
from a3e.stimuli.spatial.design import DIRECTIONS
from a3e.stimuli.spatial.people import TRAITS, Answer
from a3e.stimuli.spatial.verbs import norms

from ..stats import holm
from . import measures
from .data import Labels, Responses, StudyData, Trial
from .measures import Agreement, Comparison, LabelScores, Shares, shares_of

SET_NAMES = {"richardson": "Richardson", "bueno": "Bueno", "survey": "Survey"}
BASELINES = {"richardson": "bueno", "bueno": "richardson", "survey": "bueno"}
"""For each human set, the people who are scored against it as a model is."""
_TENTHS_OF_A_PERCENT = 1000
_OLDEST = 130


@dataclass(frozen=True)
class PositionBias:
    """How often the answer stood in each of the four places."""

    percent: list[float | None]
    p: float | None
    """Of a chi-square test of equal use, where each direction stood in each place as often."""


@dataclass(frozen=True, kw_only=True)
class RunScores:
    """One model in one condition. A figure that is undefined is None."""

    name: str
    """The model, with whatever else tells the run from others of its condition."""
    model: str
    rendering: str
    prompting: str
    layout: str | None
    source: str
    arrow_check: Item | None
    responses: int
    failed: int
    """Requests that got no answer. They count as neither valid nor invalid."""
    invalid_percent: float | None
    first_try_invalid_percent: float | None
    prose_percent: float | None
    verbs_with_invalid: int
    verbs_removed: int
    """For having no valid answer."""
    valid_counts: dict[str, list[int]]
    """For each verb, of up, down, left and right."""
    choice_percent: dict[str, float | None]
    position_bias: PositionBias
    agreement: Agreement
    richardson: Comparison
    bueno: Comparison
    survey: Comparison | None = None
    labels: LabelScores | None = None
    per_verb: dict[str, dict[str, float | None]] | None = None
    """For each verb, the Spearman of its `labels` and its `choices` against Bueno's people."""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.rendering}, {self.prompting})"

    @property
    def is_blind(self) -> bool:
        """Whether it failed the check of the arrows."""
        return bool(self.arrow_check and not self.arrow_check["passed"])

    def comparisons(self) -> dict[str, Comparison]:
        """By the name of the human set."""
        return {name: found for name in SET_NAMES if (found := getattr(self, name))}


@dataclass(frozen=True, kw_only=True)
class HumanScores:
    """One set of people, scored against each earlier set as a model is."""

    name: str
    shares: Shares
    agreement: Agreement
    richardson: Comparison | None = None
    bueno: Comparison | None = None
    labels: LabelScores | None = None
    answers: int | None = None
    demographics: Item | None = None


class GainTest(NamedTuple):
    """One run's gain in one main measure, against one human set."""

    run: RunScores
    people: str
    measure: str
    gain: measures.Gain


def score_humans(study: StudyData, seed: int) -> list[HumanScores]:
    sets = _human_sets(study.answers)
    scored = []
    for number, (name, shares) in enumerate(sets.items()):
        found: Item = {
            each: measures.compare(sets[each], shares, seed) for each in [*sets][:number]
        }
        if name == "bueno" and study.human_labels:
            found["labels"] = measures.label_scores(study.human_labels, {})
        if name == "survey":
            found |= {"answers": len(study.answers), "demographics": _demographics(study.answers)}
        agreement = measures.item_agreement(shares)
        scored.append(HumanScores(name=name, shares=shares, agreement=agreement, **found))
    return scored


def score_runs(study: StudyData, seed: int) -> list[RunScores]:
    sets, runs = _human_sets(study.answers), dict(zip(_names(study.runs), study.runs, strict=True))
    scored = []
    for (name, rendering, prompting), run in runs.items():
        regular = runs.get((name, rendering, "regular")) if prompting != "regular" else None
        shares = _imputed(run.trials)
        against: Item = {each: _against(sets, each, shares, regular, seed) for each in sets}
        labelled = _labelled(run.labels, shares, sets["bueno"], study.human_labels)
        scored.append(RunScores(name=name, **_described(run, shares) | against | labelled))
    _correct_for_many_tests(scored)
    return scored


def main_gains(runs: Iterable[RunScores]) -> Iterator[GainTest]:
    for run in runs:
        for people, found in run.comparisons().items():
            for name, gain in (found.versus_regular or {}).items():
                if name in measures.MAIN_MEASURES and gain.p is not None:
                    yield GainTest(run, people, name, gain)


def _correct_for_many_tests(runs: list[RunScores]) -> None:
    tests = [test.gain for test in main_gains(runs)]
    for gain, p in zip(tests, holm([gain.p or 1 for gain in tests]), strict=True):
        gain.p_corrected = p


def _human_sets(answers: list[Answer]) -> dict[str, Shares]:
    listed = norms().items()
    sets: dict[str, Shares] = {
        # The percentages stay as listed, though three verbs' do not add up to 100.
        "richardson": {verb: shares_of(n.richardson, _TENTHS_OF_A_PERCENT) for verb, n in listed},
        "bueno": {verb: shares_of(norm.bueno) for verb, norm in listed},
    }
    if counts := _counts(answers):
        # In a fixed order, so that the order of the files cannot change the resampling.
        verbs = dict.fromkeys([*norms(), *sorted(counts)])
        sets["survey"] = {verb: shares_of(counts[verb]) for verb in verbs if verb in counts}
    return sets


def _counts(choices: Iterable[Answer | Trial]) -> dict[str, list[int]]:
    counts: dict[str, Counter[str | None]] = defaultdict(Counter)
    for each in choices:
        counts[each.verb][each.choice] += 1
    return {verb: [each[direction] for direction in DIRECTIONS] for verb, each in counts.items()}


def _names(runs: list[Responses]) -> Iterator[tuple[str, str, str]]:
    """What tells each run from the others in a table. A second run of a condition gets a number."""
    seen: Counter[tuple[str, str, str]] = Counter()
    for run in runs:
        name = f"{run.model} (composite)" if run.layout == "composite" else run.model
        seen[key := (name, run.rendering, run.prompting)] += 1
        yield f"{name} #{seen[key]}" if seen[key] > 1 else name, *key[1:]


def _imputed(trials: list[Trial]) -> Shares:
    """A verb's invalid answers join its commonest direction. With no valid one it is removed."""
    asked, shares = Counter(trial.verb for trial in trials), {}
    for verb, counts in _counts(trials).items():
        if any(counts):
            counts[counts.index(max(counts))] += asked[verb] - sum(counts)
            shares[verb] = shares_of(counts)
    return shares


def _described(run: Responses, shares: Shares) -> Item:
    trials, counts = run.trials, _counts(run.trials)
    valid = [trial.choice for trial in trials if trial.choice]
    copied = ("model", "rendering", "prompting", "layout", "source", "arrow_check", "failed")
    return {name: getattr(run, name) for name in copied} | {
        "responses": len(trials),
        "invalid_percent": _percent([not trial.choice for trial in trials]),
        "first_try_invalid_percent": _percent([not trial.first_choice for trial in trials]),
        "prose_percent": _percent([trial.from_prose for trial in trials]),
        "verbs_with_invalid": len({trial.verb for trial in trials if not trial.choice}),
        "verbs_removed": len(counts) - len(shares),
        "valid_counts": counts,
        "choice_percent": {way: _percent([each == way for each in valid]) for way in DIRECTIONS},
        "position_bias": _position_bias(trials),
        "agreement": measures.item_agreement(shares),
    }


def _percent(flags: list[bool]) -> float | None:
    return 100 * sum(flags) / len(flags) if flags else None


def _position_bias(trials: list[Trial]) -> PositionBias:
    from scipy.stats import chisquare

    places = [trial.shown.index(trial.choice) for trial in trials if trial.choice and trial.shown]
    shown = Counter((trial.verb, *each) for trial in trials for each in enumerate(trial.shown))
    asked = Counter(trial.verb for trial in trials)
    is_balanced = all(4 * count == asked[verb] for (verb, *_), count in shown.items())
    counts = list(map(places.count, range(4)))
    return PositionBias(
        [100 * count / len(places) if places else None for count in counts],
        float(chisquare(counts).pvalue) if is_balanced and places else None,
    )


def _against(
    sets: dict[str, Shares], name: str, shares: Shares, regular: Responses | None, seed: int
) -> Comparison:
    people = sets[name]
    has_pair = regular and regular.trials and shares
    before = _imputed(regular.trials) if regular else {}
    return replace(
        measures.compare(people, shares, seed),
        human_baseline=measures.measured(people, sets[BASELINES[name]], shares),
        versus_regular=measures.gains(people, before, shares, seed) if has_pair else None,
    )


def _labelled(labels: Labels, shares: Shares, bueno: Shares, human_labels: Labels) -> Item:
    if not labels:
        return {}
    found = measures.label_scores(labels, human_labels)
    # Labels and choices are compared with the same people: those who wrote the analogies.
    per_verb = {
        verb: {"labels": rho, "choices": measures.correlation(bueno[verb][:4], shares[verb][:4])}
        for verb, rho in found.spearman_by_verb.items()
        if verb in shares and verb in bueno
    }
    return {"labels": found, "per_verb": per_verb}


def _demographics(answers: list[Answer]) -> Item:
    people = list({each.participant: each.traits for each in answers if each.participant}.values())
    said = {trait: [each.get(trait) or "not given" for each in people] for trait in TRAITS}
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
