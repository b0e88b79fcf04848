"""Finding the two stories in a row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from a3e.errors import A3EError
from a3e.schema import Pair

from .reading import Data, read_records
from .records import Columns, Record

_USUAL_NAMES = (
    ("base", "target"),
    ("source", "target"),
    ("story_a", "story_b"),
    ("s1", "s2"),
    ("source_paragraph", "target_paragraph"),
)


def pair_columns(base: str | None = None, target: str | None = None) -> Columns:
    if base is not None and base == target:
        raise A3EError(f"The base and target columns are both {base!r}.")
    choices = ((base or usual[0], target or usual[1]) for usual in _USUAL_NAMES)
    return Columns(
        tuple(dict.fromkeys(choices)), "Name them with --base-column and --target-column."
    )


def pair_in(row: Mapping[str, Any], columns: Columns) -> Pair:
    base, target = columns.require(name for name in row if isinstance(name, str))
    return Pair.of(row[base], row[target])


@dataclass(frozen=True)
class PairLayout:
    """Where the two stories stand in a row."""

    base_column: str | None = None
    target_column: str | None = None

    @cached_property
    def columns(self) -> Columns:
        return pair_columns(self.base_column, self.target_column)

    def read(self, data: Data) -> Iterator[Record]:
        """A record for each pair."""
        return read_records(data, self.columns)

    def pair_in(self, row: Mapping[str, Any]) -> Pair:
        return pair_in(row, self.columns)
