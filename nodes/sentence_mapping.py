"""Find, for each base sentence, the target sentences that tell the corresponding event."""

from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field, create_model

from a3e.models.model import Model
from a3e.models.replies import ReplyModel
from a3e.prompts import Prompt
from a3e.schema import Item


@lru_cache(maxsize=1024)
def _reply_form(bases: int, targets: int) -> type[ReplyModel]:
    """A key for each base sentence, so that a server can enforce the whole of the format."""
    number = Annotated[int, Field(ge=1, le=targets)]
    # The bound keeps a small model from linking everything to everything.
    numbers = Annotated[list[number], Field(json_schema_extra={"maxItems": 3 + targets // bases})]
    fields: dict[str, Any] = {f"B{base}": numbers for base in range(1, bases + 1)}
    return create_model("SentenceMapping", __base__=ReplyModel, **fields)


async def map_sentences(pair: Item, model: Model, prompt: Prompt) -> Item:
    """`links` holds a base sentence's number and its target sentences' numbers, from 1."""
    bases, targets = pair["base_sentences"], pair["target_sentences"]
    question = prompt.render(base_sentences=bases, target_sentences=targets)
    budget = 100 + 30 * len(bases)
    request = model.request(question, max_tokens=budget, sample=pair.get("sample", 0))
    mapping = await model.ask_json(request, _reply_form(len(bases), len(targets)))
    matches = enumerate(mapping.model_dump().values(), 1)
    return {"links": [[base, sorted(set(numbers))] for base, numbers in matches if numbers]}
