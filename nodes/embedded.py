"""The steps of the A3E graph as the embedded model takes them."""

from a3e.models.embedded.judgement import Judgement
from a3e.models.embedded.model import EmbeddedModel
from a3e.schema import Item

from .relational_alignment import spell_out_links


async def analyse_entities(pair: Item, model: EmbeddedModel) -> Item:
    judgement = await _ask(pair, model)
    return {
        "entities": [{"base": base, "target": target} for base, target in judgement.entities],
        "entities_reason": judgement.entities_reason,
        "entities_similar": judgement.label.judgements.entities_similar,
    }


async def map_sentences(pair: Item, model: EmbeddedModel) -> Item:
    return {"links": [[link.base, link.targets] for link in (await _ask(pair, model)).links]}


async def align_relations(pair: Item, model: EmbeddedModel) -> Item:
    judgement = await _ask(pair, model)
    verdicts = [{"verdict": link.verdict, "reason": link.reason} for link in judgement.links]
    return {
        "events_similar": judgement.label.judgements.events_similar,
        "causes_similar": judgement.label.judgements.causes_similar,
        "events_reason": judgement.events_reason,
        "causes_reason": judgement.causes_reason,
        "probabilities": {each.value: chance for each, chance in judgement.probabilities.items()},
        "needs_review": judgement.needs_review,
        "mapping": spell_out_links(pair, verdicts),
    }


async def _ask(pair: Item, model: EmbeddedModel) -> Judgement:
    return await model.ask(pair["base_sentences"], pair["target_sentences"])
