"""Asking for the label outright, with or without reasoning and worked examples."""

import re
from contextlib import suppress

from a3e.errors import A3EError, InvalidReplyError
from a3e.models.model import Model
from a3e.prompts import Prompt
from a3e.schema import Item, Label

from .asking import ask, plain

_ANNOUNCEMENT = re.compile(r"\b(?:label|answer|category)\"?(?: is:?| ?[:：])\s?(?=(.+))", re.I)
_REMARK = re.compile(r"(?:[.(]| [-–—] |,? (?:because|since) )(?! ?or\b).*")


async def ask_for_label(
    pair: Item, model: Model, prompt: Prompt, reasoning: bool, examples: int
) -> Item:
    def read(reply: str) -> Item:
        return read_label(reply).judgements._asdict() | {"reason": reply}

    return await ask(pair, model, prompt, read, reasoning=reasoning, examples=examples)


def read_label(reply: str) -> Label:
    """A label that is only mentioned is no answer: the sentence may be ruling it out."""
    text = plain(reply)
    announced = [_REMARK.sub("", rest) for rest in _ANNOUNCEMENT.findall(text)[-1:]]
    for name in announced + text.splitlines()[-1:]:
        with suppress(A3EError):
            return Label.parse(re.sub(r"(?i)^an? ", "", name))
    raise InvalidReplyError(f'it does not end with "Label:" and one of {", ".join(Label)}')
