"""Reading the free text of the paper's method and the baselines, or JSON asked for instead."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, get_args

from pydantic import AliasChoices, BeforeValidator, Field, WithJsonSchema, create_model

from a3e.errors import A3EError, InvalidReplyError
from a3e.models.replies import Fallback, Name, ReplyModel
from a3e.prompts.loader import Prompt
from a3e.schema import Label, Verdict

from .relational_alignment import VerdictWord

Link = list[str | None]
"""A base and a target sentence, with None for a side that has none."""

_IS = r"""["']? ?[:：=]\s?"""
_END = r"""["']?(?= ?(?:[,;}]|\.?$))"""
_YES_OR_NO = rf"""s?{_IS}["']?(true|false|yes|no){_END}"""
_COMMON_WORDS = rf"""common[ _-]?words?(?:[ _-]count)?{_IS}(\[[^\[\]]*\]|["']?(?:\d+|none){_END})"""
_LINK_START = re.compile(r"^(?:- )?(?:(\d{1,4})[.):]\s?)?(?:- )?base ?[:：]", re.I | re.M)
_BETWEEN_SIDES = re.compile(r"(?:v\.?s\.?\s?)?(?:- )?target ?[:：]", re.I)
_GROUP = re.compile(
    r"""\b(similar|dissimilar|irrelevant)(?:[ _-]?(?:group|set)s?)?["']? ?[:：=]\s?(?:- )?"""
    r"(\[[^\[\]]*\]|(?:none|empty|\d[\d, ]*)(?=\.?$))",
    re.MULTILINE,
)
_NUMBERED_LINE = re.compile(r"^(?:- )?(\d{1,4})[.):] (.+)", re.MULTILINE)
_LABEL_LINE = re.compile(r"^[-#> ]*(?:final )?(?:label|answer) ?[:：]\s?(?=(.+))", re.I | re.M)
_LINE = re.compile(r"^.+", re.M)
_DENIAL = re.compile(r"^[^:：]*[:：] ?(?:no|false)[,.]|\?", re.I)
_ANNOUNCEMENT = re.compile(r"\b(?:label|answer|category)\"?(?: is:?| ?[:：])\s?(?=(.+))", re.I)
_REMARK = re.compile(r"(?:[.(:：;]| [-–—] |,? (?:because|since) )(?! ?or\b).*")
_LABELS = WithJsonSchema({"type": "string", "enum": [label.value for label in Label]})


class Similarity(NamedTuple):
    background: bool
    role: bool
    plot: bool
    common_words: bool


def read_similarity(reply: str) -> Similarity:
    text = _plain(reply).casefold()
    background, role, plot = (
        _last(rf"\b{name}{_YES_OR_NO}", text, f"true or false for {name}") in ("true", "yes")
        for name in ("background", "role", "plot")
    )
    words = _last(_COMMON_WORDS, text, "list of common-words")
    return Similarity(background, role, plot, _has_words(words))


def read_links(reply: str) -> list[Link]:
    """The pairs of sentences in the reply's last numbered list."""
    _, *parts = _LINK_START.split(_plain(reply))
    links: list[list[str]] = []
    for number, text in zip(parts[::2], parts[1::2], strict=True):
        sides = _BETWEEN_SIDES.split(text, maxsplit=1)
        if len(sides) != 2:
            raise InvalidReplyError("a line has a Base but no Target")
        if number == "1":
            links.clear()  # A model that repeats the example or starts again means its last list.
        links.append(sides)
    if not links:
        raise InvalidReplyError('it has no line in the form "1. Base: ... vs. Target: ..."')
    return _links(links)


def read_groups(reply: str, links: int) -> dict[int, str]:
    """The verdict on each link that the reply puts in a group, by its number from 1."""
    groups = dict(_GROUP.findall(_plain(reply).casefold()))
    verdicts: dict[int, str] = {}
    for verdict, group in groups.items():
        for number in _numbers(group, links):
            if verdicts.setdefault(number, verdict) != verdict:
                raise InvalidReplyError(f"pair {number} is in two groups")
    # A group that is left out is known to be empty only once every link is in another.
    if len(verdicts) < links and (missing := [v for v in get_args(Verdict) if v not in groups]):
        raise InvalidReplyError(f'it has no line "{missing[0].title()} Group: [numbers]"')
    if not verdicts:
        raise InvalidReplyError("all three groups are empty")
    return verdicts


def read_reasons(reply: str) -> dict[int, str]:
    """What the reply says of each link, by its number."""
    return {int(number): line for number, line in _NUMBERED_LINE.findall(_plain(reply))}


def read_label(reply: str) -> Label:
    """A label that is only mentioned is no answer: the sentence may be ruling it out.

    A line that starts with "Label:" outranks "the answer is" inside prose, and that outranks a line
    that starts with a label. Two of one rank that disagree are no answer either.
    """
    text = _plain(reply)
    for pattern in (_LABEL_LINE, _ANNOUNCEMENT, _LINE):
        labels = list(map(_label_in, pattern.findall(text)))
        if len(found := set(filter(None, labels))) == 1:
            return found.pop()
        if found:
            break
    raise InvalidReplyError(f'it does not end with "Label:" and just one of {", ".join(Label)}')


def _label_in(text: str) -> Label | None:
    if _DENIAL.search(text):
        return None
    with suppress(A3EError):
        return Label.parse(re.sub(r"(?i)^an? ", "", _REMARK.sub("", text)))
    return None


def _plain(reply: str) -> str:
    """Without Markdown's emphasis, and without runs of spaces for a pattern to get lost in."""
    lines = re.sub(r"[*`]|__", "", reply).splitlines()
    return "\n".join(words for line in lines if (words := " ".join(line.split())))


def _last(pattern: str, text: str, what: str) -> str:
    """The summary comes last; the discussion before it may use the same words."""
    if not (found := re.findall(pattern, text, re.MULTILINE)):
        raise InvalidReplyError(f"its summary has no {what}")
    return str(found[-1])


def _has_words(listed: str) -> bool:
    return re.findall(r"\w+", listed.casefold()) not in ([], ["0"], ["none"])


def _links(pairs: Iterable[Iterable[str]]) -> list[Link]:
    if links := [link for pair in pairs if any(link := list(map(_sentence, pair)))]:
        return links
    raise InvalidReplyError("no pair has a sentence")


def _sentence(side: str) -> str | None:
    text = side.strip().partition("\n")[0]
    if text.startswith('"'):
        with suppress(ValueError):
            text = json.loads(text)
    return None if text.strip(" .。\"'[]()").casefold() in ("", "none", "n/a", "无") else text


def _numbers(group: str, links: int) -> list[int]:
    members = re.sub(r"""pairs?|and|none|empty|[\[\]"',，]""", " ", group).split()
    known = {str(number) for number in range(1, links + 1)}
    if unknown := [member for member in members if member not in known]:
        raise InvalidReplyError(f"a group holds {unknown[0][:20]!r}; the pairs are 1 to {links}")
    return list(map(int, members))


class SimilarityReply(ReplyModel):
    background: bool
    role: bool
    plot: bool
    common_words: list[Name] = Field(
        validation_alias=AliasChoices("common_words", "common-words"),
        json_schema_extra={"maxItems": 6},
    )


class LinkReply(ReplyModel):
    base: str | None
    target: str | None


class LabelReply(ReplyModel):
    label: Annotated[Label, BeforeValidator(lambda said: _label_in(str(said))), _LABELS]


@lru_cache(maxsize=128)
def _links_form(sentences: int) -> type[ReplyModel]:
    pairs = Field(json_schema_extra={"minItems": 1, "maxItems": sentences})
    return create_model("SentencePairs", __base__=ReplyModel, pairs=(list[LinkReply], pairs))


@lru_cache(maxsize=128)
def _groups_form(links: int) -> type[ReplyModel]:
    fields: dict[str, Any] = {str(link): VerdictWord for link in range(1, links + 1)}
    return create_model("Groups", __base__=ReplyModel, **fields)


def similarity_fallback(prompt: Prompt) -> Fallback[Similarity]:
    """What `read_similarity` gives, from JSON."""

    def convert(said: SimilarityReply) -> Similarity:
        return Similarity(said.background, said.role, said.plot, _has_words(str(said.common_words)))

    points = ", ".join(f'"{name}": true or false' for name in ("background", "role", "plot"))
    sketch = f'{{{points}, "common_words": [words]}}, where true means alike'
    return Fallback(prompt, SimilarityReply, sketch, convert)


def links_fallback(prompt: Prompt, sentences: int) -> Fallback[list[Link]]:
    """What `read_links` gives, from JSON. No more links are needed than there are `sentences`."""

    def convert(said: Any) -> list[Link]:
        return _links((pair.base or "", pair.target or "") for pair in said.pairs)

    sketch = '{"pairs": [{"base": sentence or null, "target": sentence or null}, ...]}'
    return Fallback(prompt, _links_form(sentences), sketch, convert)


def groups_fallback(prompt: Prompt, links: int) -> Fallback[dict[int, str]]:
    """What `read_groups` gives, from JSON."""

    def convert(said: ReplyModel) -> dict[int, str]:
        return {int(number): verdict for number, verdict in said}

    groups = ", ".join(f'"{link}": group' for link in range(1, links + 1))
    sketch = f'{{{groups}}}, where the group of a pair is "similar", "dissimilar" or "irrelevant"'
    return Fallback(prompt, _groups_form(links), sketch, convert)


def label_fallback(prompt: Prompt) -> Fallback[Label]:
    """What `read_label` gives, from JSON."""
    return Fallback(prompt, LabelReply, '{"label": the label}', lambda said: said.label)
