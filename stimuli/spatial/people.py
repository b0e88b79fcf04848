"""People's answers: the survey page's files, or a form's export with a row for each person."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from a3e.errors import A3EError, RowError
from a3e.jsontext import digest, evened
from a3e.schema import Item

from .design import ARROWS, DIRECTIONS, LETTERS
from .inputs import StudyInput
from .verbs import norms

TRAITS = ("age", "gender", "region")
_SPELLINGS = LETTERS | ARROWS | {direction.upper(): direction for direction in DIRECTIONS}
_CHOICE_TITLE = re.compile(r"(?i)choice|choose|which")
_CONSENT_TITLE = re.compile(
    r"(?i)consent(?!\W*(date|time|version))|einwillig|einverst"
    r"|^\W*(i|do you) agree|\bagreed?\W*$|(agree|willing).*(take part|participat)"
)
_YES = re.compile(
    r"(y|1|1\.0|true|si)$|(yes|ja|oui|sí|sì|sim|agreed?|accept(ed)?|consent(ed)?)"
    r"($|[,:;.!]| [-–(]| i\b)"
    r"|i (have .* and (i )?)?(hereby |do )?(agree|accept|consent|give (my )?consent)\b"
)
_NO = re.compile(
    r"(n|0|0\.0|false|)$|(no|nein|non|não|(i )?(disagree|decline|refuse|do not|don.t))\b"
)
_DOUBT = re.compile(
    r"\b(no|not|non|nicht|never|nothing|but|only|if|unless|except|withdr\w+)\b|n.t\b"
)
_WORDINGS_SHOWN = 10


class Answer(NamedTuple):
    participant: str
    verb: str
    choice: str
    analogy: str
    traits: dict[str, str]


def with_consent(data: StudyInput) -> tuple[StudyInput, str | None]:
    """The rows that say yes in every column about consent, and a note on those that do not."""
    titles = list(filter(_CONSENT_TITLE.search, data.columns))
    kept, left_out, unclear = [], set(), list[str]()
    for place, row in data.rows:
        if others := [said for title in titles if not _is_yes(said := _text(row.get(title)))]:
            left_out.add(_text(row.get("participant")) or place)
            unclear += [repr(said[:60]) for said in others if not _NO.match(said.lower())]
        else:
            kept.append((place, row))
    if not left_out:
        return data, None
    who = "1 person" if len(left_out) == 1 else f"{len(left_out):,} people"
    note = f"{data.name}: left out {who} who did not say yes to consent."
    if unclear:
        wordings = ", ".join(list(dict.fromkeys(unclear))[:_WORDINGS_SHOWN])
        note += f" Not understood: {wordings}. Where that means yes, write 'yes' in its place."
    return StudyInput(data.name, kept), note


def answers_in(data: StudyInput, verbs: Sequence[str] = ()) -> list[Answer]:
    """`verbs` are a form's own verbs, in its order if its column titles do not name them."""
    questions = None if "verb" in data.columns else _questions(data, verbs)
    answers: list[Answer] = []
    for place, row in data.rows:
        try:
            answers.extend(_of_person(row, questions) if questions else _of_row(row))
        except RowError as error:
            raise data.fault(place, error) from None
    if not answers:
        raise A3EError(f"{data.name} holds no responses, labels or choices.")
    return answers


def _is_yes(said: str) -> bool:
    return bool(_YES.match(said.lower())) and not _DOUBT.search(said.lower())


def _of_row(row: Item) -> Iterator[Answer]:
    if choice := _text(row.get("choice")) or _text(row.get("choice_letter")):
        if not row.get("verb"):
            raise RowError("there is no verb")
        person, analogy = _text(row.get("participant")), _text(row.get("analogy"))
        yield Answer(person, row["verb"], _direction(choice), analogy, _traits(row))


def _of_person(row: Item, questions: list[tuple[str, str, str]]) -> Iterator[Answer]:
    person, traits = _text(row.get("participant")) or digest(row)[:12], _traits(row)
    for verb, choice_column, analogy_column in questions:
        if choice := _text(row.get(choice_column)):
            yield Answer(person, verb, _direction(choice), _text(row.get(analogy_column)), traits)


def _questions(data: StudyInput, verbs: Sequence[str]) -> list[tuple[str, str, str]]:
    """Each verb with the columns of its choice and its analogy."""
    titles = [t for t in data.columns if not ("example" in t.lower() or _CONSENT_TITLE.search(t))]
    choices = [title for title in titles if _is_choice(data, title)]
    analogies = [title for title in titles if "analog" in title.lower() and title not in choices]
    named = [_verb_in(title, [*verbs, *norms()]) for title in choices]
    if choices and all(named):
        asked = {_verb_in(title, [*verbs, *norms()]): title for title in analogies}
        return [(v, title, asked.get(v, "")) for v, title in zip(named, choices, strict=True)]
    if choices and len(choices) == len(verbs):
        paired = analogies if len(analogies) == len(verbs) else [""] * len(verbs)
        return list(zip(verbs, choices, paired, strict=True))
    raise A3EError(
        f"{data.name} has {len(choices)} choice columns, and their titles do not each name a "
        "verb of the study. Title them like 'fled: choice', or list the form's verbs in order "
        "with --verbs."
    )


def _is_choice(data: StudyInput, title: str) -> bool:
    if _trait_in(title):
        return False
    if _CHOICE_TITLE.search(title) and "analog" not in title.lower():
        return True
    cells = {_text(row.get(title)).upper() for _, row in data.rows} - {""}
    return bool(cells and _verb_in(title, list(norms()))) and cells <= _SPELLINGS.keys()


def _verb_in(title: str, verbs: Sequence[str]) -> str:
    words = " ".join(title.replace("_", " ").split())
    found = (verb for verb in verbs if re.search(rf"(?i)(?<!\w){re.escape(verb)}(?!\w)", words))
    return max(found, key=len, default="")


def _direction(choice: str) -> str:
    bare = re.sub(r"^(IMAGE|PICTURE|OPTION)\s+|[.)]$", "", choice.upper())
    if bare not in _SPELLINGS:
        raise RowError(
            f"the choice {choice[:40]!r} is none of {', '.join([*LETTERS, *DIRECTIONS])}"
        )
    return _SPELLINGS[bare]


def _traits(row: Item) -> dict[str, str]:
    return {trait: _text(row[name]) for name in row if (trait := _trait_in(name))}


def _trait_in(title: str) -> str | None:
    words = re.findall(r"[a-z]+", title.lower())
    if _CONSENT_TITLE.search(title):
        return None
    return next((trait for trait in TRAITS if trait in words), None)


def _text(value: object) -> str:
    return "" if value is None else evened(str(value))
