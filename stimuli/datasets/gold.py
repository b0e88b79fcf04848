"""Finding and reading the gold label of a row."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from a3e.errors import A3EError, RowError
from a3e.schema import Label

from ..records import Columns

Gold = Label | bool
"""One of the six labels, or only whether the pair is an analogy."""

GOLD_NAMES = ("ground_truth", "gold", "gold_label", "label", "is_analogy")
_ANSWERS = dict.fromkeys(("true", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "0", "0.0"), False
)


def find_gold_column(names: Iterable[str], column: str | None = None) -> str | None:
    """`column`, or else the first of the usual names, as `names` spells it."""
    names = tuple(names)
    for wanted in (column,) if column else GOLD_NAMES:
        if found := Columns(((wanted,),)).find(names):
            return found[0]
    return None


def gold_in(row: Mapping[str, Any], column: str | None = None) -> Gold | None:
    """None where the row has no gold column, or a blank in it."""
    name = find_gold_column(row, column)
    return None if name is None else parse_gold(row[name])


def parse_gold(value: object) -> Gold | None:
    if value is None or not (text := str(value).strip()):
        return None
    if text.casefold() in _ANSWERS:
        return _ANSWERS[text.casefold()]
    if isinstance(value, str):
        with suppress(A3EError):
            return Label.parse(text)
    raise RowError(f"{text[:60]!r} is neither yes nor no, nor one of the labels {', '.join(Label)}")
