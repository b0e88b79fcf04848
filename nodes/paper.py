"""The published method and the baselines, which answer in free text.

The model splits the stories itself, and the label comes from counts of its links.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar, get_args

from langgraph.runtime import Runtime

from a3e.errors import A3EError, InvalidReplyError, RowError
from a3e.schema import Item, Label, Verdict

from .conclusion import conclude, error_in
from .sentence_mapping import pair_of, sentences_of
from .state import Context, PairState

T = TypeVar("T")

MAX_TOKENS = 2048
"""The paper's limit on a reply."""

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


class Similarity(NamedTuple):
    background: bool
    role: bool
    plot: bool
    common_words: bool


class Counts(NamedTuple):
    similar: int = 0
    dissimilar: int = 0
    irrelevant: int = 0


async def analyse_entities(state: PairState, runtime: Runtime[Context]) -> PairState:
    """Whether background, roles and plot are alike, and whether the stories share words."""
    return {
        "similarity": (await _ask("entity_analysis", state, runtime, read_similarity))._asdict()
    }


async def map_sentences(state: PairState, runtime: Runtime[Context]) -> PairState:
    return {"sentence_pairs": await _ask("sentence_mapping", state, runtime, read_links)}


async def align_relations(state: PairState, runtime: Runtime[Context]) -> PairState:
    """Sort the links into a similar, a dissimilar and an irrelevant group."""
    links = state["sentence_pairs"]

    def read(reply: str) -> PairState:
        verdicts = read_groups(reply, len(links))
        reasons = {int(number): line for number, line in _NUMBERED_LINE.findall(_plain(reply))}
        mapping = [
            {"base": base, "target": target}
            | _numbers_of(base, target, state)
            | _judged(verdicts.get(at), reasons.get(at, ""))
            for at, (base, target) in enumerate(links, 1)
        ]
        return {"mapping": mapping, "counts": dict(Counter(verdicts.values()))}

    return await _ask("relational_alignment", state, runtime, read, links=links)


async def conclude_by_count(state: PairState, runtime: Runtime[Context]) -> PairState:
    if error_in(state):
        return await conclude(state, runtime)
    similarity, counts = Similarity(**state["similarity"]), Counts(**state["counts"])
    alike = [name.replace("_", " ") for name, holds in similarity._asdict().items() if holds]
    links = ", ".join(f"{count} {verdict}" for verdict, count in counts._asdict().items())
    reason = f"Shared: {', '.join(alike) or 'nothing'}. Links: {links}."
    return await conclude(state | _judgements(count_rule(similarity, counts), reason), runtime)


async def ask_for_label(
    state: PairState, runtime: Runtime[Context], *, reasoning: bool, examples: int
) -> PairState:
    """A baseline: the label outright, with or without reasoning and worked examples."""

    def read(reply: str) -> PairState:
        return _judgements(read_label(reply), reply)

    return await _ask("label", state, runtime, read, reasoning=reasoning, examples=examples)


def count_rule(similarity: Similarity, counts: Counts) -> Label:
    if not any(counts):
        raise RowError("there are no links to count")
    background, role, plot, common_words = similarity
    similar, dissimilar, irrelevant = counts
    entities = background or role
    events = similar > (dissimilar + irrelevant) / 2 or (background and role and plot)
    causes = dissimilar == 0 and similar >= irrelevant / 2
    if events:
        return Label.from_judgements(entities, events, causes)
    if entities or common_words:
        return Label.MERE_APPEARANCE
    # Shared causes without shared events are not in the paper's table, and so an anomaly.
    return Label.FALSE_ANALOGY if plot and not causes else Label.ANOMALY


def read_similarity(reply: str) -> Similarity:
    text = _plain(reply).casefold()
    background, role, plot = (
        _last(rf"\b{name}{_YES_OR_NO}", text, f"true or false for {name}") in ("true", "yes")
        for name in ("background", "role", "plot")
    )
    words = re.findall(r"\w+", _last(_COMMON_WORDS, text, "list of common-words"))
    return Similarity(background, role, plot, words not in ([], ["0"], ["none"]))


def read_links(reply: str) -> list[list[str | None]]:
    """Each link is a base and a target sentence, with None for a side that has none."""
    _, *parts = _LINK_START.split(_plain(reply))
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


def read_groups(reply: str, links: int) -> dict[int, str]:
    """The verdict on each link that the reply puts in a group, by its number from 1."""
    groups = dict(_GROUP.findall(_plain(reply).casefold()))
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


async def _ask(
    stage: str,
    state: PairState,
    runtime: Runtime[Context],
    read: Callable[[str], T],
    **more: object,
) -> T:
    model, prompt = runtime.context.model, runtime.context.prompts[stage]
    question = prompt.render(**pair_of(state)._asdict(), **more)
    request = model.request(question, max_tokens=MAX_TOKENS, sample=state.get("vote_number", 0))
    return await model.ask_text(request, read)


def _judgements(label: Label, reason: str) -> PairState:
    entities, events, causes = label.judgements
    return {
        "entities_similar": entities,
        "events_similar": events,
        "causes_similar": causes,
        "reason": reason,
    }


def _numbers_of(base: str | None, target: str | None, state: PairState) -> Item:
    """The numbers of the sentences that the model quoted whole."""
    bases, targets = (
        [at for at, each in enumerate(sentences, 1) if each.rstrip(".。") in (quoted or "")]
        for quoted, sentences in zip((base, target), sentences_of(state), strict=True)
    )
    return {"base_number": bases[0] if bases else None, "target_numbers": targets}


def _plain(reply: str) -> str:
    """Without Markdown's emphasis, and without runs of spaces for a pattern to get lost in."""
    lines = re.sub(r"[*`]|__", "", reply).splitlines()
    return "\n".join(words for line in lines if (words := " ".join(line.split())))


def _last(pattern: str, text: str, what: str) -> str:
    """The summary comes last; the discussion before it may use the same words."""
    if not (found := re.findall(pattern, text, re.MULTILINE)):
        raise InvalidReplyError(f"its summary has no {what}")
    return str(found[-1])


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


def _judged(verdict: str | None, reason: str) -> Item:
    if verdict is None:
        return {"verdict": "irrelevant", "reason": "put in no group, and so not counted"}
    return {"verdict": verdict, "reason": reason}
