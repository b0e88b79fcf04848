"""Pair up the characters and objects, and judge whether they are of the same kinds."""

from langgraph.runtime import Runtime
from pydantic import Field

from a3e.models.replies import Name, ReplyModel, Sentence

from .sentence_mapping import pair_of, sentences_of
from .state import Context, PairState


class PairedEntities(ReplyModel):
    base: Name
    target: Name


class EntityAnalysis(ReplyModel):
    # The bound keeps a small model from listing entities until it runs out of tokens.
    entities: list[PairedEntities] = Field(json_schema_extra={"maxItems": 6})
    reason: Sentence
    entities_similar: bool


async def analyse_entities(state: PairState, runtime: Runtime[Context]) -> PairState:
    model, prompt = runtime.context.model, runtime.context.prompts["entity_analysis"]
    sentences_of(state)  # A pair past the limits fails before any call is paid for.
    question = prompt.render(**pair_of(state)._asdict())
    request = model.request(question, max_tokens=500, sample=state.get("vote_number", 0))
    analysis = await model.ask_json(request, EntityAnalysis)
    return {
        "entities": [entities.model_dump() for entities in analysis.entities],
        "entities_reason": analysis.reason,
        "entities_similar": analysis.entities_similar,
    }
