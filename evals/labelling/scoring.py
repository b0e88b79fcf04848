"""Every figure for each annotator, as the plain data that `eval --json` prints."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from a3e.schema import Judgements, Label

from .. import stats
from . import metrics
from .answers import Answer
from .calibration import calibration
from .cases import Case, Entry, class_name, is_binary
from .choices import choice_score
from .published import published_figures

Score = dict[str, Any]
HEADLINE = ("accuracy", "precision", "recall", "f1")
_MOST_KINDS = 20


def score_entries(
    cases: Sequence[Case], entries: Sequence[Entry], seed: int = 0, dataset: str | None = None
) -> list[Score]:
    binary = is_binary(cases)
    classes = list(dict.fromkeys(class_name(label, binary) for label in Label))
    answers = [
        {at: Answer(cases[at], annotation) for at, annotation in entry.scorable(cases).items()}
        for entry in entries
    ]
    scores: list[Score] = []
    for entry, own in zip(entries, answers, strict=True):
        rivals = [(e.name, a) for e, a in zip(entries, answers, strict=True) if e is not entry]
        scores.append(
            _identity(entry)
            | _figures(cases, list(own.values()), classes, seed)
            | _coverage(cases, entry)
            | {"comparisons": [{"with": name} | _compare(own, a, seed) for name, a in rivals]}
        )
    return [score | {"published": published_figures(dataset, score["method"])} for score in scores]


def _identity(entry: Entry) -> Score:
    """Annotators are named `method:model`, and a cascade's after both of its parts."""
    parts = entry.name.split(" + ")
    asked = next((part for part in parts if not part.startswith("embedded")), parts[0])
    method, _, model = asked.split(" [")[0].split(" (")[0].partition(":")
    return {"method": method, "model": model or None, "annotator": entry.name, "run": entry.run}


def _figures(cases: Sequence[Case], answers: list[Answer], classes: list[str], seed: int) -> Score:
    failures = [each for each in answers if each.annotation.label is None]
    golds, predictions = [each.gold for each in answers], [each.predicted for each in answers]
    return _from_confusion(answers, classes, seed) | {
        "pairs": len(answers),
        "failed": len(failures),
        "base_stories": len({each.case.pair.base for each in answers}),
        "kappa": stats.cohen_kappa(golds, predictions),
        "judgements": {name: _judgement(answers, name) for name in Judgements._fields},
        "kinds": _by_kind(answers),
        "choice": choice_score(cases, answers, seed),
        "calibration": calibration(answers),
        "failures": [
            {"place": case.record.place, "id": case.value("id"), "error": annotation.error}
            for case, annotation in failures
        ],
    }


def _from_confusion(answers: list[Answer], classes: list[str], seed: int) -> Score:
    if not answers:
        undefined = dict.fromkeys(HEADLINE)
        return undefined | {"intervals": undefined, "labels": {}, "confusion": {}}
    columns = [*classes, "failed"]
    cells = np.zeros((len(answers), len(classes), len(columns)), np.int8)
    for cell, answer in zip(cells, answers, strict=True):
        cell[classes.index(answer.gold), columns.index(answer.predicted)] = 1
    sums = stats.group_sums([answer.case.pair.base for answer in answers], cells)
    confusion = sums.sum(0).astype(int)
    resampled = metrics.overall(stats.bootstrap_totals(sums, seed))
    return {name: float(value) for name, value in metrics.overall(confusion).items()} | {
        "intervals": {name: stats.percentile_interval(v) for name, v in resampled.items()},
        "labels": _labels(confusion, classes),
        "confusion": {
            gold: dict(zip(columns, row, strict=True))
            for gold, row in zip(classes, confusion.tolist(), strict=True)
        },
    }


def _labels(confusion: metrics.Array, classes: list[str]) -> Score:
    figures = metrics.per_label(confusion)
    labels = {}
    for at, name in enumerate(classes):
        own = {figure: values[at].item() for figure, values in figures.items()}
        if own["gold"] or own["predicted"]:
            interval = stats.wilson(own["right"], own["predicted"])
            labels[name] = own | {"precision_interval": interval}
    return labels


def _judgement(answers: list[Answer], name: str) -> float | None:
    known = [answer for answer in answers if name in answer.gold_judgements]
    right = [getattr(each.annotation, name) is each.gold_judgements[name] for each in known]
    return fmean(right) if right else None


def _by_kind(answers: list[Answer]) -> Score:
    kinds = defaultdict(list)
    for answer in answers:
        if (kind := answer.case.value("kind")) is not None:
            kinds[str(kind)].append(answer.is_right)
    if len(kinds) > _MOST_KINDS:
        return {}
    return {kind: {"pairs": len(kinds[kind]), "accuracy": fmean(kinds[kind])} for kind in kinds}


def _coverage(cases: Sequence[Case], entry: Entry) -> Score:
    labelled = {at for at, case in enumerate(cases) if case.gold is not None}
    metered = entry.usage.get("calls", 0) > entry.usage.get("unmetered_calls", 0)
    tokens = ("prompt_tokens", "completion_tokens")
    return {
        "trained_on": len(entry.trained_on & labelled),
        "unannotated": sum(not entry.annotations[at] for at in labelled - entry.trained_on),
        "without_gold": len(cases) - len(labelled),
        "calls": entry.usage.get("calls"),
        **{name: entry.usage.get(name) if metered else None for name in tokens},
        "seconds": entry.seconds,
    }


def _compare(own: Mapping[int, Answer], other: Mapping[int, Answer], seed: int) -> Score:
    """The difference in accuracy, on the pairs that both were scored on."""
    if not (shared := sorted(own.keys() & other.keys())):
        return {"pairs": 0, "difference": None, "interval": None, "p_value": None}
    stories = [own[at].case.pair.base for at in shared]
    differences = [own[at].is_right - other[at].is_right for at in shared]
    sums = stats.group_sums(stories, np.array(differences))
    return {
        "pairs": len(shared),
        "difference": fmean(differences),
        "interval": stats.mean_interval(stories, differences, seed),
        "p_value": float(stats.paired_p_value(lambda swap: (1 - 2 * swap) @ sums, len(sums), seed)),
    }
