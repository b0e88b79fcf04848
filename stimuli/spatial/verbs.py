"""The verbs of a run, and the published figures for the study's own thirty.

norms.csv: the percentages of Richardson, Spivey, Edelman and Naples (2001), as Bueno et al. use
them, and the counts of Bueno, Bavaresco, Cunha and Wicke, "Testing Spatial Intuitions of Humans and
Large Language and Multimodal Models in Analogies". published.csv: the latter's model results.
"""

import csv
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from a3e.errors import A3EError
from a3e.jsontext import evened
from a3e.settings import PathLike

from ..reading import read_records, read_text
from ..records import Columns
from .design import DIRECTIONS

MAX_VERB_CHARACTERS = 200
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_COLUMN = Columns((("verb",),), "A plain list, one verb a line, goes in a .txt file.")
_LOOKS_LIKE_A_PATH = re.compile(r"[/\\]|\.(txt|csv|tsv|jsonl?|xlsx|parquet)$", re.IGNORECASE)

Verbs = int | PathLike | Iterable[str] | None
"""A number of the study's verbs, a file, a list, or verbs with commas between them."""


class Norm(NamedTuple):
    concreteness: str
    axis: str
    richardson: tuple[int, ...]
    """In tenths of a percent, so that equal sums stay tied."""
    bueno: tuple[int, ...]


@cache
def norms() -> dict[str, Norm]:
    return {
        row["verb"]: Norm(
            row["concreteness"],
            row["axis"],
            tuple(round(10 * float(row[f"richardson_{way}"])) for way in DIRECTIONS),
            tuple(int(row[f"bueno_{way}"]) for way in DIRECTIONS),
        )
        for row in _shipped("norms.csv")
    }


def published() -> list[dict[str, Any]]:
    """One row a run. A column such as `bueno.spearman.up` names the path to that score."""
    names = ("model", "rendering", "prompting")
    return [
        {key: cell if key in names else float(cell) for key, cell in row.items() if cell}
        for row in _shipped("published.csv")
    ]


def _shipped(name: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def choose_verbs(choice: Verbs, encoding: str | None = None) -> list[str]:
    """Without a choice, the study's thirty."""
    if choice is None:
        return list(norms())
    if isinstance(choice, int) or (isinstance(choice, str) and choice.strip().isdecimal()):
        return _sample(int(choice))
    if isinstance(choice, str):
        is_file = "," not in choice and _LOOKS_LIKE_A_PATH.search(choice)
        listed: Iterable[str] = _read(Path(choice), encoding) if is_file else choice.split(",")
    else:
        listed = _read(Path(choice), encoding) if isinstance(choice, os.PathLike) else choice
    if not (verbs := list(dict.fromkeys(filter(None, map(_checked, listed))))):
        raise A3EError(f"There are no verbs in {str(choice)!r}.")
    return verbs


def verb_named(text: object) -> str:
    """A verb as it is compared: single spaces, and the study's own spelling where it has one."""
    verb = evened(str(text))
    return verb.lower() if verb.lower() in norms() else verb


def _sample(count: int) -> list[str]:
    """Evenly spaced, since the list runs category by category."""
    verbs = list(norms())
    if not 1 <= count <= len(verbs):
        raise A3EError(f"The study has {len(verbs)} verbs, so --verbs cannot be {count}.")
    return [verbs[number * len(verbs) // count] for number in range(count)]


def _read(path: Path, encoding: str | None) -> list[str]:
    if path.suffix.lower() in ("", ".txt"):
        return read_text(path, encoding).splitlines()
    verbs = []
    for record in read_records(path, _COLUMN, encoding):
        if record.error or not (column := _COLUMN.find(record.fields)):
            raise A3EError(f"{path}, {record.place}: {record.error or 'there is no verb'}.")
        verbs.append(str(record.fields[column[0]] or ""))
    return verbs


def _checked(text: str) -> str:
    verb = verb_named(text)
    if len(verb) > MAX_VERB_CHARACTERS or _UNPRINTABLE.search(verb):
        raise A3EError(
            f"{verb[:40]!r} cannot be a verb, which is up to {MAX_VERB_CHARACTERS} printable "
            "characters."
        )
    return verb
