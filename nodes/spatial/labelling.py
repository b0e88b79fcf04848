"""The type of an analogy: by the paper's fixed rules where one applies, else by a judge model."""

import re

from a3e.errors import InvalidReplyError, RowError
from a3e.models.model import Model
from a3e.prompts import Prompt
from a3e.schema import Item
from a3e.stimuli import spatial as stimuli

_PHYSICAL, _CULTURAL, _INTERACTIVE, _NO_ANALOGY = stimuli.LABELS
# In the paper's order, which decides where several apply.
_RULES = (
    (r"\b(square|circle)s?\b", _INTERACTIVE),
    (r"\b(cultur(es?|al|ally)|diagrams?)\b", _CULTURAL),
    (r"\bgravity\b", _PHYSICAL),
    (r"\A\W*\Z", _NO_ANALOGY),
)
_NAMES = dict(
    zip(stimuli.LABELS, ("physical", "cultur|convention", "interactive", "no analogy"), strict=True)
)


def label_by_rule(analogy: str) -> str | None:
    return next((label for rule, label in _RULES if re.search(rule, analogy, re.I)), None)


async def label(item: Item, judge: Model, prompt: Prompt) -> Item:
    # The prompt holds nothing but the analogy, so a repeated one finds its stored reply.
    analogy = " ".join(item["analogy"].split())
    if ruled := label_by_rule(analogy):
        return {"label": ruled, "labelled_by": "rule"}
    request = judge.request(prompt.render(analogy=analogy), max_tokens=40)
    return {"label": await judge.ask_text(request, _read), "labelled_by": judge.chat.name}


async def label_trial(trial: Item, judge: Model, prompt: Prompt) -> Item:
    """The judge's failure must not cost the study the choice that came with the analogy."""
    try:
        return await label(trial, judge, prompt)
    except RowError as error:
        return {"label": None, "label_error": str(error)}


def _read(answer: str) -> str:
    lines = answer.splitlines() or [""]
    for stretch in (answer, lines[-1], lines[0]):
        named = [label for label, name in _NAMES.items() if re.search(name, stretch, re.I)]
        if len(named) == 1:
            return named[0]
    raise InvalidReplyError(f"it must name exactly one of {', '.join(stimuli.LABELS)}.")
