"""Give each link a verdict, then judge the events and the causes of the whole stories."""

from functools import lru_cache
from typing import Annotated, Any

from langgraph.runtime import Runtime
from pydantic import BeforeValidator, create_model

from a3e.models.replies import Phrase, ReplyModel, Sentence
from a3e.schema import Item, Verdict

from .state import Context, PairState


class LinkVerdict(ReplyModel):
    reason: Phrase
    verdict: Annotated[Verdict, BeforeValidator(lambda word: str(word).strip().lower())]


class RelationalAlignment(ReplyModel):
    links: ReplyModel
    events_reason: Sentence
    events_similar: bool
    causes_reason: Sentence
    causes_similar: bool


@lru_cache(maxsize=128)
def _reply_form(links: int) -> type[RelationalAlignment]:
    fields: dict[str, Any] = {f"L{link}": LinkVerdict for link in range(1, links + 1)}
    verdicts = create_model("LinkVerdicts", __base__=ReplyModel, **fields)
    return create_model("RelationalAlignment", __base__=RelationalAlignment, links=verdicts)


async def align_relations(state: PairState, runtime: Runtime[Context]) -> PairState:
    model, prompt = runtime.context.model, runtime.context.prompts["relational_alignment"]
    links = [(at, link["base"], link["targets"]) for at, link in enumerate(state["links"], 1)]
    question = prompt.render(
        base_sentences=state["base_sentences"],
        target_sentences=state["target_sentences"],
        links=links,
    )
    budget = 300 + 60 * len(links)
    request = model.request(question, max_tokens=budget, sample=state.get("sample", 0))
    alignment = await model.ask_json(request, _reply_form(len(links)))
    return {
        "mapping": build_mapping(state, list(alignment.links.model_dump().values())),
        "events_similar": alignment.events_similar,
        "events_reason": alignment.events_reason,
        "causes_similar": alignment.causes_similar,
        "causes_reason": alignment.causes_reason,
    }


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
