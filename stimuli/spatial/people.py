"""People's answers: the survey page's files, or a form's export with a row for each person."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from a3e.errors import A3EError, RowError
from a3e.jsontext import digest

from .design import ARROWS, DIRECTIONS, LETTERS
from .files import Table
from .norms import norms

TRAITS = ("age", "gender", "region")
_SPELLINGS = LETTERS | ARROWS | {direction.upper(): direction for direction in DIRECTIONS}
_CHOICE_TITLE = re.compile(r"choice|choose|which")


class Answer(NamedTuple):
    participant: str
    verb: str
    choice: str
    analogy: str
    traits: dict[str, str]


def answers_in(table: Table, verbs: Sequence[str] = ()) -> list[Answer]:
    """`verbs` are a form's own verbs, in its order if its column titles do not name them."""
    questions = None if "verb" in table.columns else _questions(table, verbs)
    answers: list[Answer] = []
    for place, row in table.rows:
        try:
            if _consents(row):
                answers.extend(_of_person(row, questions) if questions else _of_row(table, row))
        except RowError as error:
            raise table.fault(place, error) from None
    if not answers:
        raise A3EError(f"{table.name} holds no responses, labels or choices.")
    return answers


def _consents(row: dict[str, Any]) -> bool:
    replies = (_text(value) for name, value in row.items() if "consent" in name)
    return not any(
        re.match(r"(?i)(no|false|i (do not|don.t|disagree))\b", said) for said in replies
    )


def _of_row(table: Table, row: dict[str, Any]) -> Iterator[Answer]:
    if choice := _text(row.get("choice")) or _text(row.get("choice_letter")):
        if not row.get("verb"):
            raise RowError("there is no verb")
        person, analogy = _text(row.get("participant")), _text(row.get("analogy"))
        yield Answer(person, row["verb"], _direction(choice), analogy, _traits(row))


def _of_person(row: dict[str, Any], questions: list[tuple[str, str, str]]) -> Iterator[Answer]:
    person = _text(row.get("participant")) or digest(row)[:12]
    for verb, choice_column, analogy_column in questions:
        if choice := _text(row.get(choice_column)):
            analogy = _text(row.get(analogy_column))
            yield Answer(person, verb, _direction(choice), analogy, _traits(row))


def _questions(table: Table, verbs: Sequence[str]) -> list[tuple[str, str, str]]:
    """Each verb with the columns of its choice and its analogy."""
    titles = [title for title in table.rows[0][1] if not re.search("example|consent", title)]
    choices = [title for title in titles if _is_choice(table, title)]
    analogies = [title for title in titles if "analog" in title and title not in choices]
    named = [_verb_in(title, [*verbs, *norms()]) for title in choices]
    if choices and all(named):
        asked = {_verb_in(title, [*verbs, *norms()]): title for title in analogies}
        return [(v, title, asked.get(v, "")) for v, title in zip(named, choices, strict=True)]
    if choices and len(choices) == len(verbs):
        paired = analogies if len(analogies) == len(verbs) else [""] * len(verbs)
        return list(zip(verbs, choices, paired, strict=True))
    raise A3EError(
        f"{table.name} has {len(choices)} choice columns, and their titles do not each name a "
        "verb of the study. Title them like 'fled: choice', or list the form's verbs in order "
        "with --verbs."
    )


def _is_choice(table: Table, title: str) -> bool:
    if _trait_in(title):
        return False
    if _CHOICE_TITLE.search(title) and "analog" not in title:
        return True
    cells = {_text(row.get(title)).upper() for _, row in table.rows} - {""}
    return bool(cells and _verb_in(title, list(norms()))) and cells <= _SPELLINGS.keys()


def _verb_in(title: str, verbs: Sequence[str]) -> str:
    words = title.replace("_", " ")
    found = (verb for verb in verbs if re.search(rf"(?i)(?<!\w){re.escape(verb)}(?!\w)", words))
    return max(found, key=len, default="")


def _direction(choice: str) -> str:
    bare = re.sub(r"^(IMAGE|PICTURE|OPTION)\s+|[.)]$", "", choice.upper())
    if bare not in _SPELLINGS:
        raise RowError(
            f"the choice {choice[:40]!r} is none of {', '.join([*LETTERS, *DIRECTIONS])}"
        )
    return _SPELLINGS[bare]


def _traits(row: dict[str, Any]) -> dict[str, str]:
    return {trait: _text(row[name]) for name in row if (trait := _trait_in(name))}


def _trait_in(title: str) -> str | None:
    words = re.findall(r"[a-z]+", title)
    return next((trait for trait in TRAITS if trait in words), None)


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()
