"""Give each link a verdict, then judge the events and the causes of the whole stories."""

from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, create_model

from a3e.models.model import Model
from a3e.models.replies import Phrase, ReplyModel, Sentence
from a3e.prompts import Prompt
from a3e.schema import Item, Verdict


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


async def align_relations(pair: Item, model: Model, prompt: Prompt) -> Item:
    links = [(number, *link) for number, link in enumerate(pair["links"], 1)]
    question = prompt.render(
        base_sentences=pair["base_sentences"],
        target_sentences=pair["target_sentences"],
        links=links,
    )
    budget = 300 + 60 * len(links)
    request = model.request(question, max_tokens=budget, sample=pair.get("sample", 0))
    alignment = (await model.ask_json(request, _reply_form(len(links)))).model_dump()
    verdicts = list(alignment.pop("links").values())
    return alignment | {"mapping": spell_out_links(pair, verdicts)}


def spell_out_links(pair: Item, verdicts: list[Item]) -> list[Item]:
    """The judged `links` in the stories' own words, and every sentence that is in none."""
    bases, targets = pair["base_sentences"], pair["target_sentences"]
    unmatched = {"verdict": "irrelevant", "reason": "no counterpart"}
    matched = {
        base: {"target": " ".join(targets[number - 1] for number in numbers), **verdict}
        for (base, numbers), verdict in zip(pair["links"], verdicts, strict=True)
    }
    used = {number for _, numbers in pair["links"] for number in numbers}
    return [
        {"base": sentence, **matched.get(number, {"target": None, **unmatched})}
        for number, sentence in enumerate(bases, 1)
    ] + [
        {"base": None, "target": sentence, **unmatched}
        for number, sentence in enumerate(targets, 1)
        if number not in used
    ]
