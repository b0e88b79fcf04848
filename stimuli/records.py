"""A row as it was read, and the columns that a command needs in it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

from a3e.errors import A3EError, RowError
from a3e.jsontext import to_json

MAX_ROW_CHARACTERS = 16_000_000
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


class Record(NamedTuple):
    place: str
    """Where the row stands in its file, such as `line 7`."""
    fields: dict[str, Any]
    text: str
    """The fields as JSON; for a JSONL file, the line itself."""
    error: str | None = None

    @classmethod
    def of(cls, place: str, fields: dict[str, Any], error: str | None = None) -> Self:
        text = to_json(fields)
        check_row_size(len(text), place)
        return cls(place, fields, text, error)

    @classmethod
    def unreadable(cls, place: str, raw: str, error: str) -> Self:
        return cls.of(place, {"raw": raw}, error)


def check_row_size(characters: int, place: str) -> None:
    if characters > MAX_ROW_CHARACTERS:
        raise A3EError(f"{place} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters.")


def check_decoded(text: str) -> None:
    if not text.isascii() and _UNDECODED_BYTE.search(text):
        raise RowError("its bytes are not in the encoding of the rest; save the file as UTF-8")


@dataclass(frozen=True)
class Columns:
    """Sets of names that would each do. The first wins; among the others only one may fit."""

    choices: tuple[tuple[str, ...], ...]
    hint: str = ""

    def find(self, names: Iterable[str]) -> tuple[str, ...] | None:
        """The needed columns as `names` spells them, in any letter case or spacing."""
        fitting = _fitting(self.choices, tuple(names))
        return fitting[0] if len(fitting) == 1 else None

    def require(self, names: Iterable[str]) -> tuple[str, ...]:
        names = tuple(names)
        if found := self.find(names):
            return found
        raise RowError(self.not_found(names))

    def not_found(self, names: Iterable[str]) -> str:
        names = tuple(names)
        found = ", ".join(repr(name[:40]) for name in names[:30]) or "none"
        if fitting := _fitting(self.choices, names):
            problem = f"cannot choose between {' and '.join(map('/'.join, fitting))}"
        else:
            problem = f"expected the columns {' or '.join(map('/'.join, self.choices))}"
        return f"{problem}; found {found}. {self.hint}".strip()


@lru_cache(maxsize=64)
def _fitting(choices: tuple[tuple[str, ...], ...], names: tuple[str, ...]) -> list[tuple[str, ...]]:
    spellings = {_plain(name): name for name in reversed(names)} | {name: name for name in names}
    fitting = []
    for choice in choices:
        spelt = tuple(spellings.get(name, spellings.get(_plain(name))) for name in choice)
        if None not in spelt and len(set(spelt)) == len(choice):
            fitting.append(tuple(map(str, spelt)))
            if choice is choices[0]:
                break
    return fitting


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())
