"""Whether background, roles and plot are alike, and which words the stories share."""

import re

from a3e.errors import InvalidReplyError
from a3e.models.model import Model
from a3e.prompts import Prompt
from a3e.schema import Item

from .asking import ask, plain
from .counting import Likeness

_IS = r"""["']? ?[:：=]\s?"""
_END = r"""["']?(?= ?(?:[,;}]|\.?$))"""
_YES_OR_NO = rf"""s?{_IS}["']?(true|false|yes|no){_END}"""
_COMMON_WORDS = rf"""common[ _-]?words?(?:[ _-]count)?{_IS}(\[[^\[\]]*\]|["']?(?:\d+|none){_END})"""


async def analyse_entities(pair: Item, model: Model, prompt: Prompt) -> Item:
    return {"likeness": (await ask(pair, model, prompt, read_likeness))._asdict()}


def read_likeness(reply: str) -> Likeness:
    text = plain(reply).casefold()
    background, role, plot = (
        _last(rf"\b{name}{_YES_OR_NO}", text, f"true or false for {name}") in ("true", "yes")
        for name in ("background", "role", "plot")
    )
    words = re.findall(r"\w+", _last(_COMMON_WORDS, text, "list of common-words"))
    return Likeness(background, role, plot, words not in ([], ["0"], ["none"]))


def _last(pattern: str, text: str, what: str) -> str:
    """The summary comes last; the discussion before it may use the same words."""
    if not (found := re.findall(pattern, text, re.MULTILINE)):
        raise InvalidReplyError(f"its summary has no {what}")
    return str(found[-1])
