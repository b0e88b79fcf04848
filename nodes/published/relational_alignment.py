"""Sorting the links into a similar, a dissimilar and an irrelevant group."""

import re
from collections import Counter
from typing import get_args

from a3e.errors import InvalidReplyError
from a3e.models.model import Model
from a3e.prompts import Prompt
from a3e.schema import Item, Verdict

from .asking import ask, plain

_GROUP = re.compile(
    r"""\b(similar|dissimilar|irrelevant)(?:[ _-]?(?:group|set)s?)?["']? ?[:：=]\s?(?:- )?"""
    r"(\[[^\[\]]*\]|(?:none|empty|\d[\d, ]*)(?=\.?$))",
    re.MULTILINE,
)
_NUMBERED_LINE = re.compile(r"^(?:- )?(\d{1,4})[.):] (.+)", re.MULTILINE)


async def align_relations(pair: Item, model: Model, prompt: Prompt) -> Item:
    links = pair["links"]

    def read(reply: str) -> Item:
        verdicts = read_groups(reply, len(links))
        reasons = {int(number): line for number, line in _NUMBERED_LINE.findall(plain(reply))}
        mapping = [
            {"base": base, "target": target} | _judged(verdicts.get(at), reasons.get(at, ""))
            for at, (base, target) in enumerate(links, 1)
        ]
        return {"mapping": mapping, "counts": dict(Counter(verdicts.values()))}

    return await ask(pair, model, prompt, read, links=links)


def read_groups(reply: str, links: int) -> dict[int, str]:
    """The verdict on each link that the reply puts in a group, by its number from 1."""
    groups = dict(_GROUP.findall(plain(reply).casefold()))
    verdicts: dict[int, str] = {}
    for verdict in get_args(Verdict):
        if verdict not in groups:
            raise InvalidReplyError(f'it has no line "{verdict.title()} Group: [numbers]"')
        for number in _numbers(groups[verdict], links):
            if verdicts.setdefault(number, verdict) != verdict:
                raise InvalidReplyError(f"pair {number} is in two groups")
    if not verdicts:
        raise InvalidReplyError("all three groups are empty")
    return verdicts


def _numbers(group: str, links: int) -> list[int]:
    members = re.sub(r"""pairs?|and|none|empty|[\[\]"',，]""", " ", group).split()
    known = {str(number) for number in range(1, links + 1)}
    if unknown := [member for member in members if member not in known]:
        raise InvalidReplyError(f"a group holds {unknown[0][:20]!r}; the pairs are 1 to {links}")
    return list(map(int, members))


def _judged(verdict: str | None, reason: str) -> Item:
    if verdict is None:
        return {"verdict": "irrelevant", "reason": "put in no group, and so not counted"}
    return {"verdict": verdict, "reason": reason}
