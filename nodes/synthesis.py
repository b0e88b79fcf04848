"""The steps of synthesis: write a target, screen it, annotate it blind, and review the verdict."""

import json
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NotRequired, TypedDict

from langgraph.runtime import Runtime

from a3e.errors import InvalidReplyError, RowError
from a3e.models.model import Model, meter
from a3e.prompts.loader import Prompt
from a3e.schema import Item, Judgements, Label, clean_story

from .filtering import FilterRule
from .screens import COPY, is_lead_in, is_refusal, screen
from .state import Context

_LENGTH_FACTOR = 3
_HEADING = re.compile(r"\A(#.*|\*\*.*\*\*|(?i:title)[:：].*|.*[:：]\**)\s*\n|\A(Target|Story):")


class TargetInput(TypedDict):
    base: str
    wanted: str
    take: int
    """Tells apart the rows that have the same base and label."""


class TargetState(TargetInput):
    target: NotRequired[str | None]
    objection: NotRequired[Item | None]
    """The outcome and reason of a round that ended before its annotation."""
    annotation: NotRequired[Item | None]
    attempts: NotRequired[list[Item]]
    result: NotRequired[Item]


@dataclass(frozen=True, kw_only=True)
class SynthesisContext(Context):
    """The annotator's context, and the writer's."""

    generator: Model
    prompt: Prompt
    rule: FilterRule
    rounds: int


async def write_target(state: TargetState, runtime: Runtime[SynthesisContext]) -> Item:
    """The generator is told what must match but no label, which it might echo to the annotator."""
    model, base, attempts = runtime.context.generator, state["base"], state.get("attempts", [])
    variety = zlib.crc32(f"{state['wanted']} {base}".encode()) + state["take"]
    question = runtime.context.prompt.render(
        base=base,
        wanted=Label(state["wanted"]).judgements,
        variety=variety + model.settings.seed,
        last=attempts[-1] if attempts else None,
    )
    # A sample of its own keeps a round from replaying the stored reply of an earlier one.
    sample = zlib.crc32(f"{state['take']} {len(attempts)}".encode())
    request = model.request(question, max_tokens=200 + len(base.encode()) // 2, sample=sample)
    read = partial(read_story, screens=runtime.context.rule.screens)
    try:
        return {"target": await model.ask_text(request, read), "objection": None}
    except RowError as error:
        return {"target": None, "objection": _failure(f"write target: {error}")}


async def screen_target(state: TargetState, runtime: Runtime[SynthesisContext]) -> Item:
    """Turn back a target that is not worth the annotator's calls."""
    objection = state.get("objection")
    if not objection and runtime.context.rule.screens:
        objection = _objection(state["base"], state.get("target") or "")
    return {"objection": objection, "annotation": None}


async def review_annotation(state: TargetState, runtime: Runtime[SynthesisContext]) -> Item:
    """Add this round to `attempts`, with what the generator must change."""
    wanted, attempts = Label(state["wanted"]), state.get("attempts", [])
    rule = replace(runtime.context.rule, wanted=frozenset([wanted]))
    annotation = state.get("annotation") or {}
    objection = _failure(annotation["error"]) if annotation.get("error") else state.get("objection")
    verdict = objection or _verdict(annotation, wanted, rule)
    attempt = _attempt(attempts, state.get("target")) | verdict
    return {"attempts": [*attempts, attempt], "annotation": None if objection else annotation}


async def record_attempts(state: TargetState) -> Item:
    return {"result": _result(state.get("attempts", []), state.get("annotation"))}


def failed_target(cause: str) -> Item:
    """The result of a row whose base cannot be used."""
    return _result([_attempt([], None) | _failure(cause)], None)


def read_story(answer: str, screens: bool = True) -> str:
    """The story without the heading, lead-in or quotes that models put around one."""
    if screens and is_refusal(answer):
        raise InvalidReplyError("it is a refusal, not a story")
    story = answer.strip()
    while (heading := _HEADING.match(story)) and is_lead_in(heading[0]):
        story = story[heading.end() :].strip()
    if story.startswith('"'):
        with suppress(ValueError):
            story = json.loads(story, strict=False)
    try:
        return clean_story(story, "new")
    except RowError as error:
        raise InvalidReplyError(str(error)) from None


def _objection(base: str, target: str) -> Item | None:
    if reason := screen(base, target):
        return {"outcome": "copy" if reason == COPY else "rejected", "reason": reason}
    # The prompt asks for the base's length, and a scrap or a ramble would pass for an Anomaly.
    ratio = len(target.encode()) / len(base.encode())
    if not 1 / _LENGTH_FACTOR <= ratio <= _LENGTH_FACTOR:
        how = "longer" if ratio > 1 else "shorter"
        return {"outcome": "rejected", "reason": f"it is far {how} than the base"}
    return None


def _failure(cause: str) -> Item:
    return {"outcome": "failed", "reason": cause}


def _attempt(earlier: list[Item], target: str | None) -> Item:
    """Every attempt has every field, so that a table's columns keep one type."""
    usage = meter.get()
    spent = usage["prompt_tokens"] + usage["completion_tokens"] if usage else 0
    return {
        "round": len(earlier) + 1,
        "target": target,
        "label": None,
        "outcome": None,
        "reason": None,
        "missed": [],
        "evidence": None,
        "failed_links": [],
        "tokens": spent - sum(attempt["tokens"] for attempt in earlier),
    }


def _result(attempts: list[Item], annotation: Item | None) -> Item:
    last = attempts[-1]
    return {
        "target": last["target"],
        "label": last["label"],
        "outcome": last["outcome"],
        "outcome_reason": last["reason"],
        "rounds": len(attempts),
        "tokens": sum(attempt["tokens"] for attempt in attempts),
        "attempts": attempts,
        "annotation": annotation,
        "error": last["reason"] if last["outcome"] == "failed" else None,
    }


def _verdict(annotation: Item, wanted: Label, rule: FilterRule) -> Item:
    outcome, reason = rule.decide(annotation)
    found = Label(annotation["label"]).judgements
    missed = [
        name.removesuffix("_similar")
        for name, ours, theirs in zip(Judgements._fields, wanted.judgements, found, strict=True)
        if ours != theirs
    ]
    return {
        "label": annotation["label"],
        "outcome": "accepted" if outcome == "kept" else outcome,
        "reason": reason,
        "missed": missed,
        "evidence": annotation["reason"],
        "failed_links": _failed_links(annotation["mapping"], wanted.judgements, found),
    }


def _failed_links(mapping: list[Item], wanted: Judgements, found: Judgements) -> list[Item]:
    """The links that broke where more should match, or that held where less should."""
    ours, theirs = (each.events_similar + each.causes_similar for each in (wanted, found))
    if ours > theirs:
        to_blame = {"dissimilar", "irrelevant"} if wanted.causes_similar else {"irrelevant"}
    elif ours < theirs:
        to_blame = {"similar"} if wanted.events_similar else {"similar", "dissimilar"}
    else:
        to_blame = set()
    return [link for link in mapping if link["verdict"] in to_blame]
