"""Sorting the files to be scored into runs, labels and people's answers."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from a3e.errors import A3EError, RowError
from a3e.nodes.spatial import parsing
from a3e.schema import Item
from a3e.stimuli import spatial as stimuli

log = logging.getLogger("a3e")

_RESULTS = {"response", "label"}

Labels = dict[str, Counter[str]]
"""For each verb, how many of its analogies are of each type."""


class Trial(NamedTuple):
    verb: str
    shown: tuple[str, ...]
    """The directions, in the order of the options."""
    choice: str | None
    first_choice: str | None
    from_prose: bool


@dataclass
class Run:
    """One model in one condition. A label file with no responses gives one without trials."""

    model: str
    rendering: str
    prompting: str
    layout: str | None
    source: str
    trials: list[Trial] = field(default_factory=list)
    failed: int = 0
    labels: Labels = field(default_factory=lambda: defaultdict(Counter))
    arrow_check: Item | None = None

    @property
    def condition(self) -> tuple[str, str, str, str | None]:
        return self.model, self.rendering, self.prompting, self.layout


@dataclass
class Material:
    runs: list[Run] = field(default_factory=list)
    answers: list[stimuli.Answer] = field(default_factory=list)
    human_labels: Labels = field(default_factory=lambda: defaultdict(Counter))

    def add_human_labels(self, table: stimuli.Table) -> None:
        if "label" not in table.columns:
            raise A3EError(f"{table.name} has no labels. Add them with `spatial label`.")
        for run in _runs_in(table, first_try=False):
            for verb, counts in run.labels.items():
                self.human_labels[verb].update(counts)


def gather(
    tables: Iterable[stimuli.Table], verbs: Sequence[str] = (), first_try: bool = False
) -> Material:
    material, runs = Material(), []
    for table in tables:
        if _is_reference(table):
            material.add_human_labels(table)
        elif _is_of_raters(table):
            log.warning(
                "Leaving out %s, which has labels but no verbs: see `spatial kappa`.", table.name
            )
        else:
            material.answers += stimuli.answers_in(table, verbs) if _is_of_people(table) else []
            runs += _runs_in(table, first_try) if table.columns & _RESULTS else []
    material.runs, material.answers = _merged(runs), _once_each(material.answers)
    return material


def analogy_rows(table: stimuli.Table, verbs: Sequence[str] = ()) -> list[Item]:
    """The rows to label, each with its `analogy` and without an earlier label."""
    rows = [row for _, row in table.rows]
    if "response" in table.columns:
        rows = [
            row | {"analogy": parsing.analogy_in(str(row["response"]))}
            for row in rows
            if row.get("prompting", "analogy") == "analogy" and not _has_failed(row)
        ]
    elif "verb" not in table.columns and any("choice" in name for name in table.columns):
        people = (answer._asdict() for answer in stimuli.answers_in(table, verbs))
        rows = [answer.pop("traits") | answer for answer in people]
    if not any(row.get("analogy") for row in rows):
        raise A3EError(f"{table.name} holds no analogies. Of responses, only analogy runs do.")
    stale = ("label", "labelled_by", "status", "error")
    return [{name: value for name, value in row.items() if name not in stale} for row in rows]


def _is_reference(table: stimuli.Table) -> bool:
    return "label" in table.columns and all(row.get("source") == "human" for _, row in table.rows)


def _is_of_raters(table: stimuli.Table) -> bool:
    return "verb" not in table.columns and any(map(stimuli.label_named, table.rows[0][1].values()))


def _is_of_people(table: stimuli.Table) -> bool:
    has_choices = table.columns & {"choice", "choice_letter"}
    return "response" not in table.columns and bool(has_choices or "label" not in table.columns)


def _has_failed(row: Item) -> bool:
    """A request that got no answer is not an invalid answer. In a CSV only its status shows it."""
    is_blank = row.get("status") == "failed" and not row.get("response")
    return is_blank or row.get("response") is None


def _runs_in(table: stimuli.Table, first_try: bool) -> list[Run]:
    runs: dict[tuple[Any, ...], Run] = {}
    has_responses = "response" in table.columns
    for place, row in table.rows:
        try:
            condition = _condition(row, has_responses)
            if condition not in runs:
                runs[condition] = Run(*condition, table.name, arrow_check=_arrow_check(row))
            if has_responses:
                _add_trial(runs[condition], row, first_try)
            _add_label(runs[condition], row)
        except RowError as error:
            raise table.fault(place, error) from None
    return list(runs.values())


def _condition(row: Item, has_responses: bool) -> tuple[str, str, str, str | None]:
    if not row.get("verb"):
        raise RowError("there is no verb")
    defaults = {} if has_responses else {"rendering": "visual", "prompting": "analogy"}
    for name, known in (("rendering", stimuli.RENDERINGS), ("prompting", stimuli.PROMPTINGS)):
        row[name] = str(row.get(name) or defaults.get(name, "")).strip().lower()
        if row[name] not in known:
            raise RowError(f"the {name} is {row[name][:40]!r}, not one of {', '.join(known)}")
    model = row.get("model") or row.get("source") or ("survey" if "participant" in row else None)
    if not model:
        raise RowError("there is no model")
    return str(model), row["rendering"], row["prompting"], str(row.get("layout") or "") or None


def _arrow_check(row: Item) -> Item | None:
    check = row.get("arrow_check") or None
    if check and not (isinstance(check, dict) and {"correct", "asked", "passed"} <= check.keys()):
        raise RowError("arrow_check must hold correct, asked and passed")
    return check


def _add_trial(run: Run, row: Item, first_try: bool) -> None:
    if _has_failed(row):
        run.failed += 1
        return
    meanings = stimuli.directions_of(row)
    try:
        earlier = [str(each["response"]) for each in (row.get("rejected") or [])[:1]]
    except (LookupError, TypeError):
        raise RowError("rejected must list the earlier responses") from None
    read = [parsing.read_choice(text, list(meanings)) for text in (*earlier, str(row["response"]))]
    first, last = read[0], read[0 if first_try else -1]
    choices = (meanings.get(last.option or ""), meanings.get(first.option or ""))
    shown = tuple(meanings.values()) if row.get("options") else ()
    run.trials.append(Trial(row["verb"], shown, *choices, last.from_prose))


def _add_label(run: Run, row: Item) -> None:
    if text := row.get("label"):
        if not (label := stimuli.label_named(text)):
            raise RowError(f"the label {str(text)[:40]!r} is none of {', '.join(stimuli.LABELS)}")
        run.labels[row["verb"]][label] += 1


def _merged(runs: list[Run]) -> list[Run]:
    """A label file, or a labelled copy of a run, joins the run that it is about."""
    kept: list[Run] = []
    for run in sorted(runs, key=lambda run: not run.trials):
        for other in kept:
            is_same = other.trials == run.trials or not run.trials
            if other.condition == run.condition and is_same and not (other.labels and run.labels):
                other.labels = other.labels or run.labels
                break
        else:
            kept.append(run)
    return kept


def _once_each(answers: list[stimuli.Answer]) -> list[stimuli.Answer]:
    """A participant who saved twice, or whose file is given twice, counts once."""
    keyed = {(each.participant or at, each.verb): each for at, each in enumerate(answers)}
    return list(keyed.values())
