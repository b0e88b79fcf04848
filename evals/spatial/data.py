"""Sorting the inputs into models' responses, labels and people's answers."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from a3e.errors import A3EError, RowError
from a3e.jsontext import evened, keyword
from a3e.nodes.spatial import parsing
from a3e.schema import Item
from a3e.stimuli.spatial.design import LABELS, PROMPTINGS, RENDERINGS, directions_of, label_named
from a3e.stimuli.spatial.inputs import StudyInput
from a3e.stimuli.spatial.people import Answer, answers_in, with_consent

log = logging.getLogger("a3e")

_EARLIER_LABELLING = ("label", "labelled_by", "label_error", "status", "error")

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
class Responses:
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
class StudyData:
    first_try: bool = False
    """Whether answers that were given after a retry are ignored."""
    runs: list[Responses] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    human_labels: Labels = field(default_factory=lambda: defaultdict(Counter))
    warnings: list[str] = field(default_factory=list)

    def add_human_labels(self, data: StudyInput) -> None:
        if "label" not in data.columns:
            raise A3EError(f"{data.name} has no labels. Add them with `spatial label`.")
        for run in _runs_in(self.consenting(data), first_try=False):
            for verb, counts in run.labels.items():
                self.human_labels[verb].update(counts)

    def consenting(self, data: StudyInput) -> StudyInput:
        kept, note = with_consent(data)
        self.warnings += [note] if note else []
        return kept


def gather(
    inputs: Iterable[StudyInput], verbs: Sequence[str] = (), first_try: bool = False
) -> StudyData:
    study, runs = StudyData(first_try), []
    for data in inputs:
        if _is_reference(data):
            study.add_human_labels(data)
        elif _is_of_raters(data):
            note = f"Leaving out {data.name}, which has labels but no verbs: see `spatial kappa`."
            study.warnings.append(note)
        elif (data := study.consenting(data)).rows:
            study.answers += answers_in(data, verbs) if _is_of_people(data) else []
            runs += _runs_in(data, first_try) if data.columns.keys() & {"response", "label"} else []
    study.runs, study.answers = _merged(runs), _once_each(study.answers)
    if study.warnings and not (study.runs or study.answers or study.human_labels):
        raise A3EError(" ".join([*study.warnings, "Nothing is left to score."]))
    return study


def analogy_rows(inputs: Sequence[StudyInput], verbs: Sequence[str] = ()) -> list[Item]:
    """The rows to label, each with its `analogy` and without an earlier label."""
    rows = [row for data in inputs for row in _analogies_in(data, verbs)]
    if not any(row.get("analogy") for row in rows):
        names = ", ".join(data.name for data in inputs)
        raise A3EError(
            f"There are no analogies in {names}. Of responses, only analogy runs have any."
        )
    return [{name: row[name] for name in row if name not in _EARLIER_LABELLING} for row in rows]


def _analogies_in(data: StudyInput, verbs: Sequence[str]) -> list[Item]:
    data, note = with_consent(data)
    if note:
        log.warning("Warning: %s", note)
    rows = [row for _, row in data.rows]
    if "response" in data.columns:
        rows = [
            row | {"analogy": parsing.analogy_in(str(row["response"]))}
            for row in rows
            if keyword(row.get("prompting", "analogy")) == "analogy" and not _has_failed(row)
        ]
    elif "verb" not in data.columns and any("choice" in name.lower() for name in data.columns):
        people = (answer._asdict() for answer in answers_in(data, verbs))
        rows = [answer.pop("traits") | answer for answer in people]
    return rows


def _is_reference(data: StudyInput) -> bool:
    return "label" in data.columns and all(
        keyword(row.get("source")) == "human" for _, row in data.rows
    )


def _is_of_raters(data: StudyInput) -> bool:
    return "verb" not in data.columns and any(map(label_named, data.rows[0][1].values()))


def _is_of_people(data: StudyInput) -> bool:
    has_choices = data.columns.keys() & {"choice", "choice_letter"}
    return "response" not in data.columns and bool(has_choices or "label" not in data.columns)


def _has_failed(row: Item) -> bool:
    """A request that got no answer is not an invalid answer. In a CSV only its status shows it."""
    is_blank = keyword(row.get("status")) == "failed" and not row.get("response")
    return is_blank or row.get("response") is None


def _runs_in(data: StudyInput, first_try: bool) -> list[Responses]:
    runs: dict[tuple[Any, ...], Responses] = {}
    has_responses = "response" in data.columns
    for place, row in data.rows:
        try:
            condition = _condition(row, has_responses)
            if (key := _folded(condition)) not in runs:
                runs[key] = Responses(*condition, data.name, arrow_check=_arrow_check(row))
            if has_responses:
                _add_trial(runs[key], row, first_try)
            _add_label(runs[key], row)
        except RowError as error:
            raise data.fault(place, error) from None
    return list(runs.values())


def _folded(condition: tuple[str | None, ...]) -> tuple[str, ...]:
    """A model's name in another letter case must not split its run in two."""
    return tuple(str(part).casefold() for part in condition)


def _condition(row: Item, has_responses: bool) -> tuple[str, str, str, str | None]:
    if not row.get("verb"):
        raise RowError("there is no verb")
    defaults = {} if has_responses else {"rendering": "visual", "prompting": "analogy"}
    for name, known in (("rendering", RENDERINGS), ("prompting", PROMPTINGS)):
        row[name] = str(row.get(name) or defaults.get(name, "")).strip().lower()
        if row[name] not in known:
            raise RowError(f"the {name} is {row[name][:40]!r}, not one of {', '.join(known)}")
    model = row.get("model") or row.get("source") or ("survey" if "participant" in row else None)
    if not model:
        raise RowError("there is no model")
    layout = keyword(row.get("layout") or "") or None
    return evened(str(model)), row["rendering"], row["prompting"], layout


def _arrow_check(row: Item) -> Item | None:
    check = row.get("arrow_check") or None
    if check and not (isinstance(check, dict) and {"correct", "asked", "passed"} <= check.keys()):
        raise RowError("arrow_check must hold correct, asked and passed")
    return check


def _add_trial(run: Responses, row: Item, first_try: bool) -> None:
    if _has_failed(row):
        run.failed += 1
        return
    meanings = directions_of(row)
    try:
        earlier = [str(each["response"]) for each in (row.get("rejected") or [])[:1]]
    except (LookupError, TypeError):
        raise RowError("rejected must list the earlier responses") from None
    read = [parsing.read_choice(text, list(meanings)) for text in (*earlier, str(row["response"]))]
    first, last = read[0], read[0 if first_try else -1]
    choices = (meanings.get(last.option or ""), meanings.get(first.option or ""))
    shown = tuple(meanings.values()) if row.get("options") else ()
    run.trials.append(Trial(row["verb"], shown, *choices, last.from_prose))


def _add_label(run: Responses, row: Item) -> None:
    if text := row.get("label"):
        if not (label := label_named(text)):
            raise RowError(f"the label {str(text)[:40]!r} is none of {', '.join(LABELS)}")
        run.labels[row["verb"]][label] += 1


def _merged(runs: list[Responses]) -> list[Responses]:
    """A label file, or a labelled copy of a run, joins the run that it is about."""
    kept: list[Responses] = []
    for run in sorted(runs, key=lambda run: not run.trials):
        for other in kept:
            is_same = other.trials == run.trials or not run.trials
            is_same &= _folded(other.condition) == _folded(run.condition)
            if is_same and not (other.labels and run.labels):
                other.labels = other.labels or run.labels
                break
        else:
            kept.append(run)
    return kept


def _once_each(answers: list[Answer]) -> list[Answer]:
    """A participant who saved twice, or whose file is given twice, counts once."""
    keyed = {(each.participant or at, each.verb): each for at, each in enumerate(answers)}
    return list(keyed.values())
