"""Agreement between the raters of the same analogies."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import combinations

from a3e.errors import A3EError
from a3e.schema import Item
from a3e.stimuli import spatial as stimuli

from ..stats import cohen_kappa, fleiss_kappa


def rater_agreement(tables: Sequence[stimuli.Table]) -> Item:
    """Over the items that all have labelled. Each column of labels is one rater."""
    keys = _item_columns(tables)
    raters = [rater for table in tables for rater in _raters(table, keys)]
    if len(tables) == 1:
        raters = [(name.removeprefix(f"{tables[0].name}: "), labels) for name, labels in raters]
    if len(raters) < 2:
        raise A3EError("Kappa needs two label files, or one with two columns of labels.")
    items = [item for item in raters[0][1] if all(item in labels for _, labels in raters)]
    if not items:
        raise A3EError(f"No item has a label from every rater, going by {' and '.join(keys)}.")
    given = [(name, [labels[item] for item in items]) for name, labels in raters]
    return {
        "items": len(items),
        "left_out": len({item for _, labels in raters for item in labels}) - len(items),
        "fleiss": fleiss_kappa(zip(*(labels for _, labels in given), strict=True)),
        "cohen": [
            {"raters": [one[0], other[0]], "kappa": cohen_kappa(one[1], other[1])}
            for one, other in combinations(given, 2)
        ],
    }


def _item_columns(tables: Sequence[stimuli.Table]) -> list[str]:
    """What identifies an item in every file. With nothing, its position does."""
    common = set.intersection(*(table.columns for table in tables))
    for wanted in (["item"], ["id"], ["verb", "analogy"], ["analogy"]):
        if common.issuperset(wanted):
            return wanted
    if len({len(table.rows) for table in tables}) > 1:
        raise A3EError("The files differ in length, and share no item, id or analogy column.")
    return []


def _raters(table: stimuli.Table, keys: list[str]) -> list[tuple[str, dict[Hashable, str]]]:
    labelled = (
        name for _, row in table.rows for name, cell in row.items() if stimuli.label_named(cell)
    )
    columns = [name for name in dict.fromkeys(labelled) if name not in ("analogy", "response")]
    if not columns:
        raise A3EError(f"{table.name} holds none of the labels {', '.join(stimuli.LABELS)}.")
    return [
        (
            f"{table.name}: {column}" if len(columns) > 1 else table.name,
            _labels(table, column, keys),
        )
        for column in columns
    ]


def _labels(table: stimuli.Table, column: str, keys: list[str]) -> dict[Hashable, str]:
    seen: Counter[tuple[str, ...]] = Counter()
    labels: dict[Hashable, str] = {}
    for place, row in table.rows:
        seen[key := tuple(" ".join(str(row.get(name)).split()) for name in keys)] += 1
        if label := stimuli.label_named(row.get(column)):
            labels[key, seen[key]] = label
        elif row.get(column):
            raise table.fault(
                place, f"{str(row[column])[:40]!r} is none of {', '.join(stimuli.LABELS)}"
            )
    return labels
