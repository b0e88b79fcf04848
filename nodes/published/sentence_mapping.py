"""The model itself splits both stories, and lists their sentences in pairs."""

import json
import re
from contextlib import suppress

from a3e.errors import InvalidReplyError
from a3e.models.model import Model
from a3e.prompts import Prompt
from a3e.schema import Item

from .asking import ask, plain

_LINK_START = re.compile(r"^(?:- )?(?:(\d{1,4})[.):]\s?)?(?:- )?base ?[:：]", re.I | re.M)
_BETWEEN_SIDES = re.compile(r"(?:v\.?s\.?\s?)?(?:- )?target ?[:：]", re.I)


async def map_sentences(pair: Item, model: Model, prompt: Prompt) -> Item:
    return {"links": await ask(pair, model, prompt, read_links)}


def read_links(reply: str) -> list[list[str | None]]:
    """Each link is a base and a target sentence, with None for a side that has none."""
    _, *parts = _LINK_START.split(plain(reply))
    links: list[list[str | None]] = []
    for number, text in zip(parts[::2], parts[1::2], strict=True):
        sides = _BETWEEN_SIDES.split(text, maxsplit=1)
        if len(sides) != 2:
            raise InvalidReplyError("a line has a Base but no Target")
        if number == "1":
            links.clear()  # A model that repeats the example or starts again means its last list.
        links.append([_sentence(side) for side in sides])
    if not (links := [link for link in links if any(link)]):
        raise InvalidReplyError('it has no line in the form "1. Base: ... vs. Target: ..."')
    return links


def _sentence(side: str) -> str | None:
    text = side.strip().partition("\n")[0]
    if text.startswith('"'):
        with suppress(ValueError):
            text = json.loads(text)
    return None if text.strip(" .。\"'[]()").casefold() in ("", "none", "n/a", "无") else text
