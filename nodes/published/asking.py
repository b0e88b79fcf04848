"""A free-text question about a pair, under the paper's limit on replies."""

import re
from collections.abc import Callable
from typing import TypeVar

from a3e.models.model import Model
from a3e.prompts import Prompt
from a3e.schema import Item

MAX_TOKENS = 2048

T = TypeVar("T")


async def ask(
    pair: Item, model: Model, prompt: Prompt, read: Callable[[str], T], **values: object
) -> T:
    question = prompt.render(base=pair["base"], target=pair["target"], **values)
    request = model.request(question, max_tokens=MAX_TOKENS, sample=pair.get("sample", 0))
    return await model.ask_text(request, read)


def plain(reply: str) -> str:
    """Without Markdown's emphasis, and without runs of spaces for a pattern to get lost in."""
    lines = re.sub(r"[*`]|__", "", reply).splitlines()
    return "\n".join(words for line in lines if (words := " ".join(line.split())))
