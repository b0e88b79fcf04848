"""The grid of the study, and the one table from which options are shown, drawn and scored."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import Any, NamedTuple

from a3e.errors import A3EError, RowError
from a3e.jsontext import keyword
from a3e.settings import as_tuple

DIRECTIONS = ("up", "down", "left", "right")
"""Ties go to the first of these, for people and models alike."""
RENDERINGS = ("textual", "pseudo-visual", "visual")
TEXT_RENDERINGS = RENDERINGS[:2]
PROMPTINGS = ("regular", "analogy", "zero-shot")
LAYOUTS = ("separate", "composite")
LABELS = (
    "Physical Action",
    "Cultural/Convention",
    "Interactive Entities",
    "No Analogy/Explanation",
)

ARROWS = dict(zip("↑↓←→", DIRECTIONS, strict=True))
ID_TO_DIRECTION = {"SHTL": "left", "XHWK": "right", "AKRC": "up", "ZHRN": "down"}
LETTERS = {"A": "right", "B": "left", "C": "up", "D": "down"}
"""The pictures on the sheet that people see."""
_MEANINGS = {
    "textual": {direction: direction for direction in DIRECTIONS},
    "pseudo-visual": ARROWS,
    "visual": ID_TO_DIRECTION,
}
_CYCLES = [(DIRECTIONS[0], *rest) for rest in permutations(DIRECTIONS[1:])]
ORDERS = [cycle[turn:] + cycle[:turn] for cycle in _CYCLES for turn in range(4)]
"""All 24. Each four in a row put every direction in every place, so short trials are balanced."""
MAX_RETRIES = 10

Names = str | Iterable[str]
"""One name, or several."""


class Condition(NamedTuple):
    rendering: str
    prompting: str
    layout: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.rendering, self.layout, self.prompting)))

    @property
    def prompt(self) -> str:
        return f"visual-{self.prompting}" if self.layout else self.prompting

    def file_name(self, model: str) -> str:
        name = re.sub(r"[^\w.]+", "-", model).strip("-.")[-100:]
        rendering = "visual-composite" if self.layout == "composite" else self.rendering
        return f"{name}__{rendering}__{self.prompting}.jsonl"


def grid(renderings: Names, layouts: Names, promptings: Names) -> list[Condition]:
    """Every combination. Only the visual rendering has a layout."""
    return [
        Condition(rendering, prompting, layout)
        for rendering in among(renderings, RENDERINGS, "rendering")
        for layout in (among(layouts, LAYOUTS, "layout") if rendering == "visual" else [None])
        for prompting in among(promptings, PROMPTINGS, "prompting")
    ]


def among(given: Names, known: Sequence[str], what: str) -> list[str]:
    """The given names, once each, if all are known."""
    names = list(dict.fromkeys(as_tuple(given)))
    for name in names or [""]:
        if name not in known:
            raise A3EError(f"The {what} is {name!r}, not one of {', '.join(known)}.")
    return names


def options_for(rendering: str, order: Sequence[str]) -> list[str]:
    shown = {direction: option for option, direction in _MEANINGS[rendering].items()}
    return [shown[direction] for direction in order]


def trials_of(condition: Condition, verbs: Sequence[str], orders: int) -> list[dict[str, Any]]:
    row: dict[str, Any] = {"rendering": condition.rendering, "prompting": condition.prompting}
    if condition.layout:
        row |= {"layout": condition.layout, "id_to_direction": ID_TO_DIRECTION}
    return [
        row | {"verb": verb, "options": options_for(condition.rendering, order)}
        for verb in verbs
        for order in ORDERS[:orders]
    ]


def directions_of(row: Mapping[str, Any]) -> dict[str, str]:
    """What each of a trial's options means, in the order shown. The picture as drawn decides."""
    recorded = row.get("id_to_direction_drawn") or row.get("id_to_direction")
    meanings = recorded or _MEANINGS[row["rendering"]]
    try:
        found = {option: meanings[option] for option in row.get("options") or meanings}
        if sorted(found.values()) == sorted(DIRECTIONS):
            return found
    except (LookupError, TypeError):
        pass
    raise RowError(f"the options {row.get('options')} do not stand for the four directions")


def label_named(text: object) -> str | None:
    """The analogy type that this spells, in any case or spacing."""
    return _LABEL_OF.get(keyword(text))


_LABEL_OF = {keyword(label): label for label in LABELS}
