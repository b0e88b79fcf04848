"""Pair up the characters and objects, and judge whether they are of the same kinds."""

from pydantic import Field

from a3e.models.model import Model
from a3e.models.replies import Name, ReplyModel, Sentence
from a3e.prompts import Prompt
from a3e.schema import Item


class PairedEntities(ReplyModel):
    base: Name
    target: Name


class EntityAnalysis(ReplyModel):
    # The bound keeps a small model from listing entities until it runs out of tokens.
    entities: list[PairedEntities] = Field(json_schema_extra={"maxItems": 6})
    reason: Sentence
    entities_similar: bool


async def analyse_entities(pair: Item, model: Model, prompt: Prompt) -> Item:
    question = prompt.render(base=pair["base"], target=pair["target"])
    request = model.request(question, max_tokens=500, sample=pair.get("sample", 0))
    analysis = await model.ask_json(request, EntityAnalysis)
    return {
        "entities": [entities.model_dump() for entities in analysis.entities],
        "entities_reason": analysis.reason,
        "entities_similar": analysis.entities_similar,
    }
