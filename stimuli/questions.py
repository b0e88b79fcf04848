"""A question is a row with several targets. It becomes a row for each, and may have an answer."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from a3e.errors import A3EError, RowError
from a3e.jsontext import digest
from a3e.store.runs import free_name

from .labels import GOLD_NAMES
from .records import Record, find_column, value_in

GOLD = GOLD_NAMES[0]
EXPANDED = ("base", "target", "target_column")
"""The fields by which a row is known to be one pair of a question."""
_BOOLEANS = ("true", "false")
_NUMBER = re.compile(r"\(?(\d{1,6})(?:\.0*|\))?")
_LETTER = re.compile(r"\(?([a-z])[.)]?")


class Target(NamedTuple):
    column: str
    story: Any


def expanded(
    record: Record, stories: Mapping[str, Any], targets: list[Target], number: int | None
) -> list[Record]:
    """A record for each target, without the row's `stories`. A question has the row's `number`."""
    others = {name: value for name, value in record.fields.items() if name not in stories}
    rest, base = record._replace(fields=others), next(iter(stories.values()))
    # The hash tells apart the questions of files that are later joined.
    question = {"question": f"{number}-{digest(record.text)[:8]}"} if number else {}
    pairs = (
        {"base": base, "target": story, "target_column": column, "target_number": at} | question
        for at, (column, story) in enumerate(targets, 1)
    )
    return [with_fields(rest, pair) for pair in pairs]


def with_fields(record: Record, added: dict[str, Any]) -> Record:
    """A field of the row that has the same name and another value is kept as `input_<name>`."""
    fields = dict(record.fields)
    for name, value in added.items():
        own = fields.get(name, value)
        is_same = own is value or _text(own) == _text(value)
        if not (is_same or (name == GOLD and not _text(own))):
            fields[free_name(name, fields)] = own
    return Record.of(record.place, fields | added, record.error)


def with_answers(
    questions: Iterable[list[Record]], column: str, first: int | None
) -> Iterator[list[Record]]:
    """Give each pair its gold. Questions wait until an answer shows whether `first` is 0 or 1."""
    held: list[list[Record]] = []
    shown: dict[int, str] = {}
    for pairs in questions:
        held.append(pairs)
        number = _numbered_answer(pairs, column) if first is None else None
        if number == 0 or (number == len(pairs) and number > 1):
            shown.setdefault(min(number, 1), f"{number} at {pairs[0].place}")
        if len(shown) > 1:
            raise _undecided(column, f"has both {shown[0]} and {shown[1]}")
        if shown or (number is None and len(held) == 1):
            yield from (_answered(each, column, next(iter(shown), first)) for each in held)
            held.clear()
    if held:
        raise _undecided(column, "does not show whether it counts from 0 or from 1")


def _undecided(column: str, problem: str) -> A3EError:
    return A3EError(
        f"The answer column {column!r} {problem}. "
        "Give the number of the first target: --answers-from 0 or --answers-from 1."
    )


def _answer(pairs: list[Record], column: str) -> str:
    fields = pairs[0].fields
    was_moved = "target_number" in fields and f"input_{column}" in fields
    return _text(value_in(fields, f"input_{column}" if was_moved else column))


def _has_gold(pairs: list[Record]) -> bool:
    """Whether this is a row of an earlier output, whose answer was read then."""
    fields = pairs[0].fields
    return len(pairs) == 1 and "target_number" in fields and _text(fields.get(GOLD)) in _BOOLEANS


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return "" if value is None or value != value else " ".join(str(value).casefold().split())


def _named_by(answer: str, pairs: list[Record]) -> list[bool]:
    """For each pair, whether the answer is its target's text or column."""
    return [
        answer == _text(each.get("target")) or bool(find_column([each["target_column"]], answer))
        for each in (pair.fields for pair in pairs)
        if "target_column" in each
    ]


def _numbered_answer(pairs: list[Record], column: str) -> int | None:
    answer = "" if _has_gold(pairs) else _answer(pairs, column)
    number = _NUMBER.fullmatch(answer)
    return int(number[1]) if number and not any(_named_by(answer, pairs)) else None


def _answered(pairs: list[Record], column: str, first: int | None) -> list[Record]:
    if pairs[0].error or (first is None and _has_gold(pairs)):
        return pairs
    try:
        answer = _answer(pairs, column)
        golds = _golds(answer, pairs, first or 0) if answer else [None] * len(pairs)
    except RowError as error:
        return [pair._replace(error=f"`{column}` {error}") for pair in pairs]
    return [with_fields(pair, {GOLD: gold}) for pair, gold in zip(pairs, golds, strict=True)]


def _golds(answer: str, pairs: list[Record], first: int) -> list[bool]:
    if "target_number" not in pairs[0].fields:
        raise RowError("needs several targets to choose from; name them with --target-column")
    if not any(golds := _named_by(answer, pairs)):
        number, letter = _NUMBER.fullmatch(answer), _LETTER.fullmatch(answer)
        right = int(number[1]) + 1 - first if number else letter and ord(letter[1]) - ord("a") + 1
        golds = [str(pair.fields["target_number"]) == str(right) for pair in pairs]
    # A row of an earlier output stands alone, so the right target may be in another row.
    if len(pairs) > 1 and not any(golds):
        raise RowError(f"is not the number, letter or text of one of the targets: {answer[:60]!r}")
    return golds
