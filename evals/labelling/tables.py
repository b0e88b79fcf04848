"""The scores as tables, which a terminal and the page show alike."""

from collections.abc import Sequence
from typing import Any

from ..tables import Table, cell_text
from .scoring import HEADLINE, Score

_HEADLINE_TITLES = ["accuracy", "precision", "recall", "F1"]
_FAILURES_SHOWN = 5


def comparison_tables(scores: Sequence[Score]) -> list[Table]:
    makers = (_headline, _published, _paired, _parts, _kinds, _calibration, _cost, _failures)
    tables = (make(scores).without_empty_columns() for make in makers)
    return [t for t in tables if any(c is not None for row in t.rows for c in row[1:])]


def all_tables(scores: Sequence[Score]) -> list[Table]:
    details = [make(s) for s in scores if s["pairs"] for make in (label_table, _confusion)]
    return comparison_tables(scores) + details


def label_table(score: Score) -> Table:
    rows = [
        [
            name,
            _ranged(own["precision"], own["precision_interval"]),
            *(own[figure] for figure in ("recall", "f1", "gold", "predicted")),
        ]
        for name, own in score["labels"].items()
    ]
    header = ["label", "precision", "recall", "F1", "gold", "predicted"]
    return Table(f"By label: {score['annotator']}", header, rows)


def _confusion(score: Score) -> Table:
    columns = [*score["labels"], *["failed"] * bool(score["failed"])]
    rows = [[gold, *map(score["confusion"][gold].get, columns)] for gold in score["labels"]]
    header = ["gold \\ predicted", *(name.split()[0] for name in columns)]
    return Table(f"Confusion: {score['annotator']}", header, rows)


def agreement_table(agreement: dict[str, Any]) -> Table:
    kappa = cell_text(agreement["fleiss_kappa"])
    caption = f"Fleiss' kappa {kappa}, on the {agreement['pairs']:,} pairs labelled twice or more"
    rows = [list(between.values()) for between in agreement["between"]]
    return Table(caption, ["file", "with", "pairs", "agreement", "Cohen's kappa"], rows, names=2)


def _ranged(value: float | None, interval: list[float] | None) -> str | float | None:
    return f"{value:z.2f} [{interval[0]:z.2f}, {interval[1]:z.2f}]" if interval else value


def _headline(scores: Sequence[Score]) -> Table:
    rows = [
        [
            *(score[name] for name in ("annotator", "pairs", "failed")),
            *(_ranged(score[name], score["intervals"][name]) for name in HEADLINE),
            score["kappa"],
        ]
        for score in scores
    ]
    header = ["annotator", "pairs", "failed", *_HEADLINE_TITLES, "kappa"]
    return Table("Measured here (macro averages, 95% intervals; failures are wrong)", header, rows)


def _published(scores: Sequence[Score]) -> Table:
    names = ("method", "model", "source", *HEADLINE, "choice_accuracy")
    rows = {tuple(map(row.get, names)): None for s in scores for row in s["published"]}
    people_last = sorted(map(list, rows), key=lambda row: row[1] is None)
    header = ["method", "model", "source", *_HEADLINE_TITLES, "choice accuracy"]
    return Table("Published, on the full set (not measured here)", header, people_last, names=3)


def _paired(scores: Sequence[Score]) -> Table:
    """The best against each of the others; `--json` has every two."""
    best = max(scores, key=lambda score: score["accuracy"] or 0)
    rows = [
        [each["with"], each["pairs"], _ranged(each["difference"], each["interval"]), _p(each)]
        for each in best["comparisons"]
    ]
    caption = f"Lead in accuracy of {best['annotator']} (paired by base story)"
    return Table(caption, ["over", "pairs", "difference", "p"], rows)


def _p(comparison: Score) -> str | None:
    p = comparison["p_value"]
    return None if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _parts(scores: Sequence[Score]) -> Table:
    rows = []
    for score in scores:
        choice = score["choice"] or {}
        chosen = _ranged(choice.get("accuracy"), choice.get("interval")), choice.get("questions")
        rows.append([score["annotator"], *score["judgements"].values(), *chosen])
    header = ["annotator", "entities", "events", "causes", "choice", "questions"]
    return Table("Accuracy by judgement", header, rows)


def _kinds(scores: Sequence[Score]) -> Table:
    kinds = sorted({kind for score in scores for kind in score["kinds"]})
    rows = [
        [score["annotator"], *(score["kinds"].get(kind, {}).get("accuracy") for kind in kinds)]
        for score in scores
    ]
    return Table("Accuracy by kind", ["annotator", *kinds], rows)


def _calibration(scores: Sequence[Score]) -> Table:
    names = ("ece", "brier", "sure_share", "sure_accuracy")
    rows = [[s["annotator"], *map(s["calibration"].get, names)] for s in scores if s["calibration"]]
    header = ["annotator", "ECE", "Brier", "need no review", "of those, right"]
    return Table("Calibration", header, rows)


def _cost(scores: Sequence[Score]) -> Table:
    names = ("annotator", "run", "calls", "prompt_tokens", "completion_tokens", "seconds")
    header = ["annotator", "run", "calls", "tokens in", "tokens out", "seconds"]
    measured = [score for score in scores if score["calls"] or score["seconds"]]
    return Table("Cost", header, [list(map(score.get, names)) for score in measured])


def _failures(scores: Sequence[Score]) -> Table:
    rows = [
        [score["annotator"], failure["place"], str(failure["error"])[:200]]
        for score in scores
        for failure in score["failures"][:_FAILURES_SHOWN]
    ]
    caption = f"Failures (up to {_FAILURES_SHOWN} of each annotator)"
    return Table(caption, ["annotator", "where", "cause"], rows, names=3)
