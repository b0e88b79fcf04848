"""A row as it was read, and the columns that a command needs in it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

from a3e.errors import A3EError, RowError
from a3e.jsontext import to_json

MAX_ROW_CHARACTERS = 16_000_000
MAX_NESTING = 50
FENCE = re.compile(r"\s*```\w*\s*")
"""A line that opens or closes a block of Markdown, as around a table copied from a chat."""
_LATIN_1_RUN = re.compile("[\xa1-\xff]{5,}")
_CODE_PAGES = ("latin-1", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "mac-roman", "cp437")
_FIRST_OF_TWO, _FIRST_OF_MORE, _FOLLOWING = (
    "".join(bytes(part).decode(page, "ignore") for page in _CODE_PAGES)
    for part in (range(0xC2, 0xE0), range(0xE0, 0xF5), range(0x80, 0xC0))
)
_SUSPECT = re.compile(
    f"[{_FIRST_OF_TWO}{_FIRST_OF_MORE}\x80-\x9f]"
    f"(?:[{_FOLLOWING}](?:[{_FOLLOWING}]|(?<=[{_FIRST_OF_TWO}].))|(?<=[\x80-\x9fÃÂ]))"
)
"""How UTF-8 looks in a code page. It spares clean text the time that ftfy takes."""


class NoRowsError(A3EError):
    """The input is empty."""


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
    """A byte that could not be decoded stands in the text as a surrogate."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise RowError(
            f"the byte {ord(text[error.start]) & 0xFF:#x} is not valid in the file's encoding; "
            "save the file as UTF-8, or name its encoding with --encoding"
        ) from None


def check_not_utf8(content: bytes, guess: str) -> None:
    """A few stray bytes in UTF-8 lead to a wrong guess, which would garble all the other text."""
    text = content.decode(errors="replace")
    if len(text) - len(text.encode("ascii", "ignore")) > 2 * text.count("\ufffd"):
        line = text.count("\n", 0, text.find("\ufffd")) + 1
        raise A3EError(
            f"line {line} has a byte that is not UTF-8, and {guess} would garble the other lines. "
            "Mend it, or name the encoding: with --encoding utf-8 only such rows fail."
        )


def garbling(text: str) -> str | None:
    """What shows that the text was once decoded in the wrong encoding, if anything does."""
    if "?" in text and (marks := text.count("?")) >= 8 and marks > sum(map(str.isalpha, text)):
        return "its letters have been replaced by question marks"
    if text.isascii():
        return None
    if "\ufffd" in text:
        return "it has \ufffd in place of lost characters"
    if not (suspect := _SUSPECT.search(text)):
        return None
    import ftfy

    sample = text[max(0, suspect.start() - 10) :][:30]
    if ftfy.fix_encoding(text) != text:
        return f"it has {sample!r}, which was written in one encoding and read in another"
    if sum(len(set(run)) > 3 for run in _LATIN_1_RUN.findall(text)) > 1:
        return f"it has {sample!r}, which is another script read as Latin letters"
    return None


@dataclass(frozen=True)
class Columns:
    """Sets of names that would each do. The first wins; among the others only one may fit."""

    choices: tuple[tuple[str, ...], ...]
    hint: str = ""
    nested: bool = False
    """Whether the first set may also stand inside one object, as `data.base` and `data.target`."""

    def find(self, names: Iterable[str]) -> tuple[str, ...] | None:
        """The needed columns as `names` spells them, in any letter case or spacing."""
        fitting = _fitting(self.choices, tuple(names), self.nested)
        return fitting[0] if len(fitting) == 1 else None

    def require(self, names: Iterable[str]) -> tuple[str, ...]:
        names = tuple(names)
        if found := self.find(names):
            return found
        raise RowError(self.not_found(names))

    def pick(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The needed columns of a row with their values, or none. `a.b` is the field b inside a."""
        found = self.find(fields) or self.find(fields := flattened(fields))
        return {name: fields[name] for name in found or ()}

    def not_found(self, names: Iterable[str]) -> str:
        names = tuple(names)
        found = ", ".join(repr(str(name)[:40]) for name in names[:30]) or "none"
        if fitting := _fitting(self.choices, names, self.nested):
            problem = f"cannot choose between {' and '.join(map('/'.join, fitting))}"
        else:
            problem = f"expected the columns {' or '.join(map('/'.join, self.choices))}"
        return f"{problem}; found {found}. {self.hint}".strip()


def find_column(names: Iterable[str], *wanted: str) -> str | None:
    """The first of the wanted columns that is there, as `names` spells it."""
    names = tuple(names)
    return next((found[0][0] for each in wanted if (found := _fitting(((each,),), names))), None)


def value_in(fields: Mapping[str, Any], column: str) -> Any:
    """A column's value, in any spelling or nested; None where the row lacks it."""
    return next(iter(Columns(((column,),)).pick(fields).values()), None)


def flattened(fields: Mapping[str, Any], depth: int = 4) -> dict[str, Any]:
    """The fields, and under dotted names the fields of the objects among them."""
    inner = {
        f"{outer}.{name}": value
        for outer, each in fields.items()
        if depth and isinstance(each, dict)
        for name, value in flattened(each, depth - 1).items()
    }
    return {**fields, **inner, **fields}


@lru_cache(maxsize=256)
def _fitting(
    choices: tuple[tuple[str, ...], ...], names: tuple[str, ...], nested: bool = False
) -> list[tuple[str, ...]]:
    names = tuple(name for name in names if isinstance(name, str))
    spellings = {_plain(name): name for name in reversed(names)} | {name: name for name in names}
    fitting = []
    for choice in choices:
        spelt = tuple(spellings.get(name, spellings.get(_plain(name))) for name in choice)
        if None not in spelt and len(set(spelt)) == len(choice):
            fitting.append(tuple(map(str, spelt)))
            if choice is choices[0]:
                break
    if fitting or not nested:
        return fitting
    ending = f".{_plain(choices[0][0])}"
    outers = dict.fromkeys(n.rpartition(".")[0] for n in names if _plain(n).endswith(ending))
    inner = (tuple(f"{outer}.{name}" for name in choices[0]) for outer in outers)
    return [found for choice in inner for found in _fitting((choice,), names)]


def _plain(name: str) -> str:
    return re.sub(r"[\s_\ufeff-]+", "", name.casefold())
