"""Give each link a verdict, then judge the events and the causes of the whole stories."""

from collections import Counter
from functools import lru_cache
from typing import Annotated, Any

from langgraph.runtime import Runtime
from pydantic import BeforeValidator, ConfigDict, Field, create_model

from a3e.errors import InvalidReplyError
from a3e.models.replies import CheckFailedError, Phrase, ReplyModel, Sentence
from a3e.schema import Item, Verdict

from .state import Context, PairState

_CLEARLY_LOW, _CLEARLY_HIGH = 25, 75

VerdictWord = Annotated[Verdict, BeforeValidator(lambda word: str(word).strip().lower())]


def _require_all(schema: dict[str, Any]) -> None:
    schema.update(required=list(schema["properties"]), additionalProperties=False)
    for each in schema["properties"].values():
        each.pop("default", None)


class LinkVerdict(ReplyModel):
    reason: Phrase
    verdict: VerdictWord


class RelationalAlignment(ReplyModel):
    links: ReplyModel
    events_reason: Sentence
    events_similar: bool
    causes_reason: Sentence
    causes_similar: bool


class RatedAlignment(ReplyModel):
    # The schema requires every key. A reply that lacks the roles or the score is still read.
    model_config = ConfigDict(json_schema_extra=_require_all)

    links: ReplyModel
    roles_kept: bool = True
    events_reason: Sentence
    events_similar: bool
    causes_reason: Sentence
    causes_similar: bool
    score: Annotated[int, Field(ge=0, le=100)] = None  # type: ignore[assignment]


@lru_cache(maxsize=128)
def _reply_form(links: int, is_rated: bool) -> type[ReplyModel]:
    fields: dict[str, Any] = {f"L{link}": LinkVerdict for link in range(1, links + 1)}
    verdicts = create_model("LinkVerdicts", __base__=ReplyModel, **fields)
    base = RatedAlignment if is_rated else RelationalAlignment
    return create_model("RelationalAlignment", __base__=base, links=verdicts)


async def align_relations(state: PairState, runtime: Runtime[Context]) -> PairState:
    """A judgement that contradicts itself is asked for again, and then needs review."""
    model, prompt = runtime.context.model, runtime.context.prompts["relational_alignment"]
    links = [(at, link["base"], link["targets"]) for at, link in enumerate(state["links"], 1)]
    question = prompt.render(
        base_sentences=state["base_sentences"],
        target_sentences=state["target_sentences"],
        entities=state["entities"],
        links=links,
    )
    budget = 300 + 60 * len(links)
    request = model.request(question, max_tokens=budget, sample=state.get("vote_number", 0))
    form, doubt = _reply_form(len(links), '"score"' in prompt.source), None

    def check(reply: ReplyModel) -> None:
        if problem := _contradiction(dict(reply), len(state["base_sentences"])):
            raise InvalidReplyError(problem)

    try:
        reply = await model.ask_json(request, form, check)
    except CheckFailedError as error:
        reply, doubt = error.reply, str(error)
    answer = dict(reply)
    return {
        "mapping": build_mapping(state, list(answer["links"].model_dump().values())),
        "events_similar": answer["events_similar"],
        "events_reason": answer["events_reason"],
        "causes_similar": answer["causes_similar"],
        "causes_reason": answer["causes_reason"],
        "score": None if answer.get("score") is None else answer["score"] / 100,
        "needs_review": bool(doubt),
        "doubt": doubt,
    }


def _contradiction(answer: Item, base_sentences: int) -> str | None:
    verdicts = Counter(link.verdict for _, link in answer["links"])
    score = answer.get("score")
    if not answer["causes_similar"]:
        if not answer["events_similar"] and verdicts["similar"] == base_sentences:
            return "it says that the events differ, but that every one has a similar counterpart"
        is_high = score is not None and score >= _CLEARLY_HIGH
        return "it says that the causes differ, but gives a high score" if is_high else None
    against = {
        "finds no link similar": not verdicts["similar"],
        "finds more links dissimilar than similar": verdicts["dissimilar"] > verdicts["similar"],
        "finds that the roles are not kept": not answer.get("roles_kept", True),
        "gives a low score": score is not None and score <= _CLEARLY_LOW,
    }
    found = next((what for what, holds in against.items() if holds), None)
    return found and f"it says that the causes match, but {found}"


def build_mapping(state: PairState, verdicts: list[Item]) -> list[Item]:
    """The judged links in the stories' own words, and every sentence that is in none."""
    bases, targets = state["base_sentences"], state["target_sentences"]
    unmatched = {"target": None, "verdict": "irrelevant", "reason": "no counterpart"}

    def side(numbers: list[int]) -> Item:
        return {"target": " ".join(targets[at - 1] for at in numbers), "target_numbers": numbers}

    matched = {
        link["base"]: side(link["targets"]) | verdict
        for link, verdict in zip(state["links"], verdicts, strict=True)
    }
    used = {number for link in state["links"] for number in link["targets"]}
    return [
        {"base": sentence, "base_number": number, **matched.get(number, unmatched)}
        for number, sentence in enumerate(bases, 1)
    ] + [
        {"base": None, **unmatched, **side([number])}
        for number in range(1, len(targets) + 1)
        if number not in used
    ]
