"""The verbs of a run: the study's thirty, a sample of them, or the user's own."""

import re
from pathlib import Path

from a3e.errors import A3EError

from ..reading import open_text, read_records
from ..records import Columns
from .norms import norms

MAX_VERB_CHARACTERS = 200
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_COLUMN = Columns((("verb",),), "A plain list, one verb a line, goes in a .txt file.")
_LOOKS_LIKE_A_PATH = re.compile(r"[/\\]|\.(txt|csv|tsv|jsonl?|xlsx|parquet)$", re.IGNORECASE)


def choose_verbs(choice: str | None) -> list[str]:
    """`choice` is a number, a file, or verbs with commas between them."""
    if choice is None:
        return list(norms())
    if choice.strip().isdecimal():
        return _sample(int(choice))
    is_file = "," not in choice and _LOOKS_LIKE_A_PATH.search(choice)
    listed = _read(Path(choice)) if is_file else choice.split(",")
    verbs = list(dict.fromkeys(filter(None, map(_checked, listed))))
    if not verbs:
        raise A3EError(f"There are no verbs in {choice!r}.")
    return verbs


def verb_named(text: object) -> str:
    """A verb as it is compared: single spaces, and the study's own spelling where it has one."""
    verb = " ".join(str(text).split())
    return verb.lower() if verb.lower() in norms() else verb


def _sample(count: int) -> list[str]:
    """Evenly spaced, since the list runs category by category."""
    verbs = list(norms())
    if not 1 <= count <= len(verbs):
        raise A3EError(f"The study has {len(verbs)} verbs, so --verbs cannot be {count}.")
    return [verbs[number * len(verbs) // count] for number in range(count)]


def _read(path: Path) -> list[str]:
    if path.suffix.lower() in ("", ".txt"):
        with open_text(path) as file:
            return file.read().splitlines()
    verbs = []
    for record in read_records(path, _COLUMN):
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
