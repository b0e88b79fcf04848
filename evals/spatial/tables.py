"""The paper's tables and ours, as rows that any format can print."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from a3e.schema import Item
from a3e.stimuli import spatial as stimuli

from .measures import CORRELATED
from .scores import Scores

SET_NAMES = {"richardson": "Richardson", "bueno": "Bueno", "survey": "Survey"}
_RUN = ("model", "rendering", "prompting")
_HEADLINES = {"axis": "spearman.axis", "f1_concept": "f1_concept", "f1_direction": "f1_direction"}
_TITLES = {"axis": "axis Spearman", "f1_concept": "concept F1", "f1_direction": "direction F1"}
_CATEGORIES = ("concrete", "abstract", "horizontal", "neutral", "vertical")

Columns = dict[str, str]
"""From a column's title to the path of its figure in a run's scores."""


class Sheet(NamedTuple):
    name: str
    caption: str
    header: Sequence[str]
    rows: list[list[Any]]
    names: int = len(_RUN)
    """How many columns say what a row is about."""


class Starred(float):
    """A correlation with p below 0.05. In a CSV it stays a plain number."""


def at(scores: Item, path: str) -> Any:
    """The figure at a path such as `bueno.spearman.up`, which the published rows hold flat."""
    if path in scores:
        return scores[path]
    found: Any = scores
    for key in path.split("."):
        found = found.get(key) if found else None
    p = at(scores, path.replace("spearman.", "spearman_p.")) if "spearman." in path else None
    return Starred(found) if p is not None and p < 0.05 else found


def published_runs() -> list[Item]:
    return [row | {"name": row["model"]} for row in stimuli.published()]


def summary_tables(scores: Scores) -> list[Sheet]:
    columns = {"invalid %": "invalid_percent", "first try": "first_try_invalid_percent"}
    for name in scores.sets:
        columns |= {f"{SET_NAMES[name]} axis": f"{name}.spearman.axis"}
        columns |= {f"{name[0].upper()} concept F1": f"{name}.f1_concept"}
        columns |= {f"{name[0].upper()} direction F1": f"{name}.f1_direction"}
    sheets = [by_run("summary", "Choices (* p < 0.05)", _answered(scores), columns)]
    return [sheet for sheet in (*sheets, *label_tables(scores)[:1]) if sheet.rows]


def by_run(name: str, caption: str, runs: list[Item], columns: Columns) -> Sheet:
    rows = [[*_about(run), *(at(run, path) for path in columns.values())] for run in runs]
    return Sheet(name, caption, [*_RUN, *columns], rows)


def paper_tables(runs: list[Item], sets: Sequence[str], prefix: str = "") -> Iterator[Sheet]:
    """The tables that the paper prints too, for the user's runs or for the published ones."""
    for name in sets:
        columns = {way: f"{name}.spearman.{way}" for way in CORRELATED}
        columns |= {_TITLES[f1]: f"{name}.{f1}" for f1 in ("f1_concept", "f1_direction")}
        caption = f"Spearman and weighted F1 against {SET_NAMES[name]} (Tables 1 and 9 to 14)"
        yield by_run(f"{prefix}{name}", caption, runs, columns)
    columns = {"invalid %": "invalid_percent", "verbs affected": "verbs_with_invalid"}
    columns |= {"verbs removed": "verbs_removed"}
    if not prefix:
        columns |= {"invalid % at first try": "first_try_invalid_percent"}
        columns |= {"from prose %": "prose_percent", "responses": "responses", "failed": "failed"}
    yield by_run(f"{prefix}invalid", "Invalid answers (Table 15)", runs, columns)


def label_table(runs: list[Item], prefix: str = "") -> Sheet:
    titles = ("Spearman", "F1", "internal coherence", "JS divergence", "entropy")
    columns = {title: "labels." + title.lower().replace(" ", "_") for title in titles}
    sheet = by_run(f"{prefix}labels", "Analogy types (Table 3, Figure 4)", runs, columns)
    return sheet._replace(rows=[row for row in sheet.rows if any(x is not None for x in row[3:])])


def label_tables(scores: Scores) -> list[Sheet]:
    people = [_as_run(each) for each in scores.humans if "labels" in each]
    runs = people + [run for run in scores.runs if "labels" in run]
    shares = {label: f"labels.shares.{label}" for label in stimuli.LABELS}
    return [label_table(runs), by_run("label-shares", "Share of each type", runs, shares)]


def further_tables(scores: Scores) -> Iterator[Sheet]:
    runs = _answered(scores)
    yield _by_set("intervals", "95% bootstrap intervals over verbs", scores, _interval_cells)
    caption = "Gain over regular prompting, with the p of a paired permutation test (uncorrected)"
    yield _by_set("paired", caption, scores, _paired_cells)
    caption = (
        "Share of verbs, by category, for which the model prefers the direction that people do"
    )
    yield _by_set("categories", caption, scores, _category_cells)
    header = [
        *_RUN,
        *(f"{way} %" for way in stimuli.DIRECTIONS),
        "1st %",
        "2nd %",
        "3rd %",
        "4th %",
    ]
    caption = "Choices by direction and by place in the list; p tests equal use of the places"
    yield Sheet("bias", caption, [*header, "p", "item agreement"], list(map(_bias_row, runs)))


def human_tables(scores: Scores) -> list[Sheet]:
    columns = {way: f"spearman.{way}" for way in CORRELATED}
    columns |= {_TITLES[f1]: f1 for f1 in ("f1_concept", "f1_direction")} | {"verbs": "verbs"}
    rows = [
        [SET_NAMES[each["name"]], SET_NAMES[other], *(at(each[other], p) for p in columns.values())]
        for each in scores.humans
        for other in scores.sets
        if other in each
    ]
    caption = "The yardstick: one set of people scored against another, as a model is"
    yardstick = Sheet("yardstick", caption, ["set", "against", *columns], rows, 2)
    return [yardstick, _agreement(scores), *_demographics(scores.humans[-1])]


def _answered(scores: Scores) -> list[Item]:
    return [run for run in scores.runs if run["responses"] or run["failed"]]


def _about(run: Item) -> list[str]:
    return [run["name"], run["rendering"], run["prompting"]]


def _as_run(people: Item) -> Item:
    return people | {"name": "people (Bueno)", "rendering": "visual", "prompting": "analogy"}


def _by_set(name: str, caption: str, scores: Scores, cells: Callable[[Item], Item]) -> Sheet:
    found = [(run, each, cells(run[each])) for run in _answered(scores) for each in scores.sets]
    rows = [[*_about(run), SET_NAMES[each], *row.values()] for run, each, row in found if row]
    titles = next((row for *_, row in found if row), {})
    return Sheet(name, caption, [*_RUN, "against", *titles], rows, len(_RUN) + 1)


def _interval_cells(against: Item) -> Item:
    cells: Item = {}
    for name, path in _HEADLINES.items():
        low, high = against["intervals"][name] or (None, None)
        cells |= {_TITLES[name]: at(against, path)}
        cells |= {
            f"{_TITLES[name].split()[0]} {end}": x for end, x in (("low", low), ("high", high))
        }
    return cells


def _paired_cells(against: Item) -> Item:
    return {
        f"{_TITLES[name]} {part}": against["versus_regular"][name][part]
        for name in (_HEADLINES if "versus_regular" in against else ())
        for part in ("gain", "p")
    }


def _category_cells(against: Item) -> Item:
    return {name: at(against, f"categories.{name}.same_concept") for name in _CATEGORIES}


def _bias_row(run: Item) -> list[Any]:
    bias = run["position_bias"]
    figures = [*run["choice_percent"].values(), *bias["percent"], bias["p"]]
    return [*_about(run), *figures, run["agreement"]["mean"]]


def _agreement(scores: Scores) -> Sheet:
    sets = [each["agreement"] for each in scores.humans]
    verbs = dict.fromkeys([*stimuli.norms(), *sets[-1]["verbs"]])
    rows = [[verb, *(each["verbs"].get(verb) for each in sets)] for verb in verbs]
    rows += [[f"overall {part}", *(each[part] for each in sets)] for part in ("mean", "sd")]
    header = ["verb", *(SET_NAMES[name] for name in scores.sets)]
    return Sheet("agreement", "Item agreement (Table 2)", header, rows, 1)


def _demographics(survey: Item) -> Iterator[Sheet]:
    if people := survey.get("demographics"):
        rows = [[trait, *group] for trait in stimuli.TRAITS for group in people[trait].items()]
        age = f", of mean age {people['mean_age']:.1f}" if people["mean_age"] else ""
        caption = f"The survey's {people['participants']} participants{age}"
        yield Sheet("participants", caption, ["question", "answer", "people"], rows, 2)
