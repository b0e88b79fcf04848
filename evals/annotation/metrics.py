"""Every figure for each annotator. Pairs with one base story stand or fall together."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

import numpy as np

from a3e.nodes.filtering import ANALOGIES, FilterRule
from a3e.schema import Judgements, Label

from .. import stats
from ..stats import Array
from . import scores
from .comparison import (
    Comparison,
    Key,
    Prediction,
    Predictions,
    class_name,
    is_analogy,
    is_binary,
    is_embedded,
)
from .inputs import Case
from .people import audit_precision, audited_annotators

K = TypeVar("K")

HEADLINE = ("accuracy", "precision", "recall", "f1")
_MOST_KINDS = 20
_BINS = 10
_BY_ANALOGY = FilterRule(ANALOGIES)


class Answer(NamedTuple):
    """A prediction beside its gold label, with the class of each."""

    case: Case
    prediction: Prediction
    gold: str
    predicted: str

    @property
    def is_right(self) -> bool:
        return self.predicted == self.gold

    def score(self, rule: FilterRule = _BY_ANALOGY) -> float | None:
        return rule.score_of(self.prediction._asdict())


Answers = Mapping[Key, Answer]


def answers_of(comparison: Comparison, own: Predictions) -> Answers:
    """For the rows that have a gold label, and that the annotator was not trained on."""
    binary = is_binary(comparison.cases.values())
    names: dict[Any, str] = {each: class_name(each, binary) for each in (*Label, True, False)}
    return {
        key: Answer(case, given, names[case.gold], names.get(given.label, "failed"))
        for key, case in comparison.cases.items()
        if (given := own.by_key.get(key)) and case.training_hash not in own.learnt
    }


def measure(comparison: Comparison, seed: int, dataset: str | None) -> list[scores.Scores]:
    for own in comparison.predictions:
        own.check_model()
    binary = is_binary(comparison.cases.values())
    everyone = [(own, answers_of(comparison, own)) for own in comparison.predictions]
    audited = audited_annotators(comparison)
    return [
        scores.Scores(
            **(identity := _identity(own)),
            **_from_confusion(answers.values(), binary, seed),
            **_from_answers(answers.values()),
            **_coverage(comparison, own),
            choice=_choice(comparison.question_sizes, answers.values(), seed),
            calibration=_calibration(answers.values(), binary),
            cascade=_cascade(answers, everyone, seed) if own.is_cascade else None,
            audit=audit_precision(own, comparison.cases) if own in audited else None,
            comparisons=[
                _difference(answers, theirs, other.name, seed)
                for other, theirs in everyone
                if other is not own
            ],
            published=_published(dataset, identity["method"]) if dataset else [],
        )
        for own, answers in everyone
    ]


def _identity(own: Predictions) -> dict[str, Any]:
    """A file tells method and model in its rows' `annotator`; a cascade has its second model's."""
    run = own.source.run
    method, _, model = min(sorted(own.annotators), key=is_embedded, default=own.name).partition(":")
    return {
        "method": (run and run.method) or method,
        "model": (run.model if run else re.sub(r" \(\d+ votes\)$", "", model)) or None,
        "annotator": own.name,
        "run": run.id if run and run.database.path else None,
    }


def _coverage(comparison: Comparison, own: Predictions) -> dict[str, Any]:
    unseen = [key for key, case in comparison.cases.items() if case.training_hash not in own.learnt]
    is_metered = own.usage["calls"] > own.usage["unmetered_calls"]
    tokens = ("prompt_tokens", "completion_tokens")
    return {
        "trained_on": len(comparison.cases) - len(unseen),
        "unannotated": sum(key not in own.by_key for key in unseen),
        "without_gold": comparison.pair_counts.total() - len(comparison.cases),
        "calls": own.usage.get("calls"),
        **{name: own.usage.get(name) if is_metered else None for name in tokens},
        "seconds": own.seconds,
    }


def _from_confusion(answers: Collection[Answer], binary: bool, seed: int) -> dict[str, Any]:
    if not answers:
        undefined = dict.fromkeys(HEADLINE)
        return undefined | {"intervals": undefined, "labels": {}, "confusion": {}}
    classes = list(dict.fromkeys(class_name(label, binary) for label in Label))
    columns = [*classes, "failed"]
    cells = np.zeros((len(answers), len(classes), len(columns)), np.int8)
    for cell, answer in zip(cells, answers, strict=True):
        cell[classes.index(answer.gold), columns.index(answer.predicted)] = 1
    sums = stats.group_sums([answer.case.base for answer in answers], cells)
    confusion = sums.sum(0).astype(int)
    resampled = _overall(stats.bootstrap_totals(sums, seed))
    return {name: float(value) for name, value in _overall(confusion).items()} | {
        "intervals": {name: stats.percentile_interval(each) for name, each in resampled.items()},
        "labels": _labels(confusion, classes),
        "confusion": {
            gold: dict(zip(columns, row, strict=True))
            for gold, row in zip(classes, confusion.tolist(), strict=True)
        },
    }


def _per_label(confusion: Array) -> dict[str, Array]:
    """For one matrix or a stack. With nothing to divide by a score is 0, as in the paper."""
    right = np.diagonal(confusion, axis1=-2, axis2=-1)
    gold, predicted = confusion.sum(-1), confusion.sum(-2)[..., :-1]
    return {
        "precision": right / np.maximum(predicted, 1),
        "recall": right / np.maximum(gold, 1),
        "f1": 2 * right / np.maximum(gold + predicted, 1),
        "gold": gold,
        "predicted": predicted,
        "right": right,
    }


def _overall(confusion: Array) -> dict[str, Array]:
    labels = _per_label(confusion)
    present = (labels["gold"] + labels["predicted"] > 0).sum(-1)
    macro = {name: labels[name].sum(-1) / present for name in HEADLINE[1:]}
    return {"accuracy": labels["right"].sum(-1) / labels["gold"].sum(-1)} | macro


def _labels(confusion: Array, classes: list[str]) -> dict[str, scores.LabelScores]:
    figures, labels = _per_label(confusion), {}
    for at, name in enumerate(classes):
        own = {figure: values[at].item() for figure, values in figures.items()}
        if own["gold"] or own["predicted"]:
            interval = stats.wilson(own["right"], own["predicted"])
            labels[name] = scores.LabelScores(**own, precision_interval=interval)
    return labels


def _from_answers(answers: Collection[Answer]) -> dict[str, Any]:
    golds, predicted = [each.gold for each in answers], [each.predicted for each in answers]
    kinds = _grouped(answers, lambda answer: answer.case.kind)
    commonest = Counter(golds).most_common(1)
    return {
        "pairs": len(answers),
        "failed": predicted.count("failed"),
        "base_stories": len({each.case.base for each in answers}),
        "majority": next(
            (scores.Majority(label=g, accuracy=n / len(golds)) for g, n in commonest), None
        ),
        "auc": _auc([each for each in answers if each.prediction.label]),
        "kappa": stats.cohen_kappa(golds, predicted),
        "judgements": {name: _judgement(answers, name) for name in Judgements._fields},
        "kinds": {
            kind: scores.Accuracy(pairs=len(own), accuracy=_accuracy(own))
            for kind, own in kinds.items()
            if len(kinds) <= _MOST_KINDS
        },
        "failures": [
            scores.Failure(place=case.place, id=case.id, error=prediction.error)
            for case, prediction, *_ in answers
            if not prediction.label
        ],
    }


def _auc(answers: Sequence[Answer]) -> float | None:
    given: list[Any] = [answer.score() for answer in answers]
    return None if None in given else stats.auc([is_analogy(a.case.gold) for a in answers], given)


def _judgement(answers: Collection[Answer], name: str) -> float | None:
    """A yes or no tells only whether the causes are shared."""
    told: dict[Any, bool] = {label: getattr(label.judgements, name) for label in Label}
    told |= {True: True, False: False} if name == "causes_similar" else {}
    right = [
        told[a.case.gold] is told.get(a.prediction.label) for a in answers if a.case.gold in told
    ]
    return fmean(right) if right else None


def _choice(sizes: Counter[Any], answers: Collection[Answer], seed: int) -> scores.Choice | None:
    """Only whole questions with one right choice count; a part of one would be easier."""
    questions = [
        (choices, golds.index(True))
        for name, choices in _grouped(answers, lambda answer: answer.case.question).items()
        if sum(golds := [is_analogy(each.case.gold) for each in choices]) == 1
        and 1 < len(choices) == sizes[name]
    ]
    if not questions:
        return None
    credits = [_credit(*question) for question in questions]
    return scores.Choice(
        accuracy=fmean(credits),
        interval=stats.mean_interval([each[0].case.base for each, _ in questions], credits, seed),
        questions=len(questions),
        majority=max(Counter(right for _, right in questions).values()) / len(questions),
    )


def _credit(choices: Sequence[Answer], right: int) -> float:
    """A tie earns what a guess among the tied would. A failed choice loses the question."""
    if not all(choice.prediction.label for choice in choices):
        return 0.0
    given = [is_analogy(c.prediction.label) if (s := c.score()) is None else s for c in choices]
    best = [each > max(given) - 1e-9 for each in given]
    return best[right] / sum(best)


def _calibration(answers: Collection[Answer], binary: bool) -> scores.Calibration | None:
    if not (measured := [answer for answer in answers if answer.prediction.probabilities]):
        return None
    classes = list(dict.fromkeys(class_name(label, binary) for label in Label))
    members = np.array([[class_name(label, binary) == c for c in classes] for label in Label])
    given = (answer.prediction.probabilities or {} for answer in measured)
    chances = np.array([[each.get(label, 0) for label in Label] for each in given]) @ members
    is_gold = np.eye(len(classes))[[classes.index(answer.gold) for answer in measured]]
    chosen = np.arange(len(measured)), [classes.index(answer.predicted) for answer in measured]
    confidence, right = chances[chosen], is_gold[chosen]
    tenths = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    sums = stats.group_sums(tenths, np.column_stack([np.ones_like(right), confidence, right]))
    sure = [answer for answer in measured if not answer.prediction.needs_review]
    return scores.Calibration(
        rows=len(measured),
        ece=np.abs(sums[:, 1] - sums[:, 2]).sum() / len(measured),
        # Summed over the classes, as Brier defined it, so from 0 to 2.
        brier=((chances - is_gold) ** 2).sum(1).mean(),
        sure_share=len(sure) / len(answers),
        sure_accuracy=_accuracy(sure) if sure else None,
        bins=[
            scores.CalibrationBin(rows=n, confidence=c / n, accuracy=r / n)
            for n, c, r in sums.tolist()
        ],
    )


def _difference(own: Answers, other: Answers, name: str, seed: int) -> scores.Difference:
    if not (shared := [key for key in own if key in other]):
        return scores.Difference(with_=name, pairs=0, difference=None, interval=None, p_value=None)
    stories = [own[key].case.base for key in shared]
    leads = np.array([own[key].is_right - other[key].is_right for key in shared])
    sums = stats.group_sums(stories, leads)
    sums = sums[sums != 0]
    return scores.Difference(
        with_=name,
        pairs=len(shared),
        difference=leads.mean(),
        interval=stats.mean_interval(stories, leads, seed),
        p_value=float(stats.paired_p_value(lambda swap: (1 - 2 * swap) @ sums, len(sums), seed)),
    )


def _cascade(
    own: Answers, everyone: Sequence[tuple[Predictions, Answers]], seed: int
) -> scores.Cascade | None:
    """None unless the cascade's own embedded model is among the annotators."""
    first = {
        each.prediction.annotator for each in own.values() if is_embedded(each.prediction.annotator)
    }
    for other, alone in everyone:
        if (
            not other.is_cascade
            and any(map(is_embedded, other.annotators))
            and first <= other.annotators
        ):
            passed = {
                k: a for k, a in own.items() if a.prediction.annotator not in first and k in alone
            }
            return scores.Cascade(
                **dict(_difference(passed, alone, other.name, seed)),
                accuracy=_accuracy(passed.values()) if passed else None,
                embedded_accuracy=_accuracy(map(alone.__getitem__, passed)) if passed else None,
            )
    return None


def _published(dataset: str, method: str) -> list[dict[str, Any]]:
    """Those of the same method, or else of the paper's own, with people and other systems."""
    from a3e.graphs.annotation import METHODS  # Scoring a file has no other need of LangGraph.

    with Path(__file__).with_name("published.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.pop("dataset") == dataset]
    nearest = method if any(row["method"] == method for row in rows) else "a3e-paper"
    texts = ("method", "model", "source")
    return [
        {
            name: (cell if name in texts else float(cell)) if cell else None
            for name, cell in row.items()
        }
        for row in rows
        if row["method"] == nearest or row["method"] not in METHODS
    ]


def _accuracy(answers: Iterable[Answer]) -> float:
    return fmean(answer.is_right for answer in answers)


def _grouped(answers: Iterable[Answer], key: Callable[[Answer], K | None]) -> dict[K, list[Answer]]:
    groups = defaultdict(list)
    for answer in answers:
        if (name := key(answer)) is not None:
            groups[name].append(answer)
    return groups
