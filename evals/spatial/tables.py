"""The paper's tables and ours."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from a3e.schema import Item
from a3e.stimuli.spatial.design import DIRECTIONS, LABELS
from a3e.stimuli.spatial.people import TRAITS
from a3e.stimuli.spatial.verbs import norms, published

from ..tables import Formatted, Table, cell_text, p_value, starred, with_interval
from .measures import CORRELATED, MAIN_MEASURES, MEASURES, Comparison
from .scores import SET_NAMES, GainTest, HumanScores, RunScores, main_gains

RUN_COLUMNS = ("model", "rendering", "prompting")
_TITLES = {name: name for name in CORRELATED} | {
    name: MAIN_MEASURES[name] for name in MEASURES if name not in CORRELATED
}
_CATEGORIES = ("concrete", "abstract", "horizontal", "neutral", "vertical")
_INVALID = {
    "invalid %": "invalid_percent",
    "verbs affected": "verbs_with_invalid",
    "verbs removed": "verbs_removed",
}
_OWN_INVALID = {
    "invalid % at first try": "first_try_invalid_percent",
    "from prose %": "prose_percent",
    "responses": "responses",
    "failed": "failed",
}
_OF_LABELS = {
    title: title.lower().replace(" ", "_")
    for title in ("Spearman", "F1", "internal coherence", "JS divergence", "entropy")
}
_STARS = "A star marks p < 0.05."

Runs = Sequence[RunScores]
Humans = Sequence[HumanScores]


class Estimate(Formatted):
    """A cell whose p and interval get columns of their own in a CSV file."""

    details: dict[str, float | None]

    @classmethod
    def of(cls, cell: float | None, **details: float | None) -> Self | None:
        if cell is None:
            return None
        estimate = cls(cell, cell_text(cell))
        estimate.details = details
        return estimate


def records_of(table: Table) -> list[Item]:
    """The rows for a CSV file."""
    columns: dict[str, list[Any]] = {}
    for at, title in enumerate(table.header):
        cells = columns[title] = [row[at] for row in table.rows]
        details = [getattr(cell, "details", {}) for cell in cells]
        for name in max(details, key=len):
            columns[f"{title} {name}"] = [each.get(name) for each in details]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def table_of(name: str, caption: str, rows: Iterable[Item], names: int = len(RUN_COLUMNS)) -> Table:
    """From rows that hold their cells under the columns' titles."""
    rows = list(rows)
    return Table(caption, list(rows[0] if rows else ()), [[*r.values()] for r in rows], names, name)


def about(run: RunScores, people: str | None = None) -> Item:
    names = dict(zip(RUN_COLUMNS, (run.name, run.rendering, run.prompting), strict=True))
    return names | ({"against": SET_NAMES[people]} if people else {})


def answered(runs: Runs) -> list[RunScores]:
    """Without those that have only labels."""
    return [run for run in runs if run.responses or run.failed]


def score_cell(found: Comparison, measure: str) -> float | None:
    if measure not in CORRELATED:
        return found.value(measure)
    p = found.spearman_p[measure]
    return Estimate.of(starred(found.value(measure), p), p=p)


def interval_cell(found: Comparison, measure: str) -> float | None:
    return _with_ends(found.value(measure), found.intervals[measure])


def gain_row(test: GainTest) -> Item:
    run, people, measure, gain = test
    cell = _with_ends(gain.gain, gain.interval)
    if cell is not None and (gain.p_corrected or 1) < 0.05:
        value, space, interval = cell.text.partition(" ")
        cell.text = f"{value}*{space}{interval}"
    row = about(run, people) | {"measure": MAIN_MEASURES[measure], "verbs": gain.verbs}
    return row | {"gain": cell, "p": p_value(gain.p), "corrected p": p_value(gain.p_corrected)}


def overview(runs: Runs, first_try: bool) -> Table:
    """What `spatial score` prints."""
    rows = []
    for run in answered(runs):
        row = about(run) | {"verbs": max(each.verbs for each in run.comparisons().values())}
        row |= {"invalid %": run.invalid_percent, "first try": run.first_try_invalid_percent}
        for people, found in run.comparisons().items():
            name = SET_NAMES[people]
            row[f"{name} axis"] = score_cell(found, "axis")
            row[f"{name[0]} concept F1"] = found.f1_concept
            row[f"{name[0]} direction F1"] = found.f1_direction
        rows.append(row)
    return table_of("summary", f"Choices{' at the first try' * first_try} (* p < 0.05)", rows)


def choice_tables(runs: Runs, humans: Humans) -> Iterator[Table]:
    for people in (each.name for each in humans):
        rows = (about(run) | _comparison(run.comparisons()[people]) for run in answered(runs))
        caption = f"Spearman and weighted F1 of each run against {participants(people)}. {_STARS}"
        yield table_of(people, caption, rows)
    rows = (about(run) | _picked(run, _INVALID | _OWN_INVALID) for run in answered(runs))
    yield table_of("invalid", "Invalid answers of each run.", rows)


def uncertainty_tables(runs: Runs) -> Iterator[Table]:
    rows = (
        about(run, people)
        | {"verbs": found.verbs}
        | {title: interval_cell(found, name) for name, title in MAIN_MEASURES.items()}
        for run, people, found in _comparisons(runs)
    )
    yield table_of("intervals", "Scores with 95% bootstrap intervals over verbs.", rows, 4)
    tests = list(map(gain_row, main_gains(runs)))
    caption = (
        "Gain over regular prompting, with its 95% interval and the p of a paired permutation "
        f"test. A star marks p < 0.05 after Holm's correction for all {len(tests)} tests."
    )
    yield table_of("paired", caption, tests, 5)


def bias_tables(runs: Runs) -> Iterator[Table]:
    rows = (
        about(run, people)
        | {name: getattr(found.categories.get(name), "same_concept", None) for name in _CATEGORIES}
        for run, people, found in _comparisons(runs)
    )
    caption = (
        "Share of verbs, by category, for which the model prefers the direction that people do."
    )
    yield table_of("categories", caption, rows, 4)
    caption = "Choices by direction and by place in the list; p tests equal use of the places."
    yield table_of("bias", caption, map(_bias, answered(runs)))


def label_tables(runs: Runs, humans: Humans) -> Iterator[Table]:
    people = dict(zip(RUN_COLUMNS, ("people (Bueno)", "visual", "analogy"), strict=True))
    found = [(people, each.labels) for each in humans if each.labels]
    found += [(about(run), run.labels) for run in runs if run.labels]
    rows = (names | _picked(labels, _OF_LABELS) for names, labels in found)
    yield table_of("labels", "Types of each run's analogies against those of people's.", rows)
    rows = (names | {name: labels.shares[name] for name in LABELS} for names, labels in found)
    yield table_of("label-shares", "Share of each type of analogy.", rows)


def human_tables(humans: Humans) -> Iterator[Table]:
    rows = (
        {"set": SET_NAMES[each.name], "against": SET_NAMES[other]} | _comparison(found)
        for each in humans
        for other, found in (("richardson", each.richardson), ("bueno", each.bueno))
        if found
    )
    caption = f"The human baseline: one set of people scored against another. {_STARS}"
    yield table_of("human-baseline", caption, rows, 2)
    yield _agreement(humans)
    if people := humans[-1].demographics:
        groups = [[trait, *group] for trait in TRAITS for group in people[trait].items()]
        age = f", of mean age {people['mean_age']:.1f}" if people["mean_age"] else ""
        caption = f"The survey's {people['participants']} participants{age}."
        yield Table(caption, ["question", "answer", "people"], groups, 2, "participants")


def published_tables() -> Iterator[Table]:
    for people in ("richardson", "bueno"):
        columns = {
            title: f"{people}.{'spearman.' * (name in CORRELATED)}{name}"
            for name, title in _TITLES.items()
        }
        subject = f"Spearman and weighted F1 against {participants(people)}"
        yield _published(people, subject, "Tables 1 and 9 to 14", columns)
    yield _published("invalid", "Invalid answers", "Table 15", _INVALID)
    columns = {title: f"labels.{name}" for title, name in _OF_LABELS.items()}
    yield _published("labels", "Types of analogies", "Table 3 and Figure 4", columns)


def participants(people: str) -> str:
    return f"{'the survey' if people == 'survey' else SET_NAMES[people]}'s participants"


def _with_ends(value: float | None, interval: Sequence[float] | None) -> Estimate | None:
    low, high = interval or (None, None)
    return Estimate.of(with_interval(value, interval), low=low, high=high)


def _picked(scores: object, columns: dict[str, str]) -> Item:
    return {title: getattr(scores, name) for title, name in columns.items()}


def _comparison(found: Comparison) -> Item:
    return {"verbs": found.verbs} | {title: score_cell(found, n) for n, title in _TITLES.items()}


def _comparisons(runs: Runs) -> list[tuple[RunScores, str, Comparison]]:
    return [(run, *each) for run in answered(runs) for each in run.comparisons().items()]


def _bias(run: RunScores) -> Item:
    titles = [f"{each} %" for each in (*DIRECTIONS, "1st", "2nd", "3rd", "4th")]
    percents = [*run.choice_percent.values(), *run.position_bias.percent]
    cells = [None if each is None else Formatted(each, f"{each:.0f}") for each in percents]
    others = {"p": p_value(run.position_bias.p), "item agreement": run.agreement.mean}
    return about(run) | dict(zip(titles, cells, strict=True)) | others


def _agreement(humans: Humans) -> Table:
    sets = [each.agreement for each in humans]
    verbs = dict.fromkeys([*norms(), *sets[-1].verbs])
    rows = [[verb, *(each.verbs.get(verb) for each in sets)] for verb in verbs]
    rows += [[f"overall {n}", *(getattr(each, n) for each in sets)] for n in ("mean", "sd")]
    header = ["verb", *(SET_NAMES[each.name] for each in humans)]
    caption = "Item agreement: the chance that two people choose the same direction."
    return Table(caption, header, rows, 1, "agreement")


def _published(name: str, subject: str, place: str, columns: dict[str, str]) -> Table:
    columns = {each: each for each in RUN_COLUMNS} | columns
    rows = ({title: run.get(key) for title, key in columns.items()} for run in published())
    caption = f"As published by Bueno et al. ({place}): {subject}."
    table = table_of(f"published-{name}", caption, rows)
    return replace(table, rows=[row for row in table.rows if set(row[table.names :]) != {None}])
