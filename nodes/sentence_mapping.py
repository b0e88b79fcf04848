"""Find, for each base sentence, the target sentences that tell the corresponding event."""

from functools import lru_cache
from typing import Annotated, Any

from langgraph.runtime import Runtime
from pydantic import Field, create_model

from a3e.models.replies import ReplyModel
from a3e.schema import Pair
from a3e.stimuli.pairs import split_sentences, story_of

from .state import Context, PairState, SentenceLink


@lru_cache(maxsize=1024)
def _reply_form(bases: int, targets: int) -> type[ReplyModel]:
    """A key for each base sentence, so that a server can enforce the whole of the format."""
    number = Annotated[int, Field(ge=1, le=targets)]
    # The bound keeps a small model from linking everything to everything.
    numbers = Annotated[list[number], Field(json_schema_extra={"maxItems": 3 + targets // bases})]
    fields: dict[str, Any] = {f"B{base}": numbers for base in range(1, bases + 1)}
    return create_model("SentenceMapping", __base__=ReplyModel, **fields)


# Each stage and vote reads the stories, which are checked and split only for the first.
_checked, _split = lru_cache(1024)(story_of), lru_cache(1024)(split_sentences)


def pair_of(state: PairState) -> Pair:
    """The stories, checked: a parent graph may have put anything in the state."""
    given = ((state.get(name), name) for name in Pair._fields)
    return Pair(*((_checked if isinstance(s, str) else story_of)(s, name) for s, name in given))


def sentences_of(state: PairState) -> tuple[list[str], list[str]]:
    """The stories are split in code, so that a model never has to echo one."""
    base, target = pair_of(state)
    return list(_split(base)), list(_split(target))


async def map_sentences(state: PairState, runtime: Runtime[Context]) -> PairState:
    model, prompt = runtime.context.model, runtime.context.prompts["sentence_mapping"]
    bases, targets = sentences_of(state)
    question = prompt.render(base_sentences=bases, target_sentences=targets)
    budget = 100 + 30 * len(bases)
    request = model.request(question, max_tokens=budget, sample=state.get("vote_number", 0))
    mapping = await model.ask_json(request, _reply_form(len(bases), len(targets)))
    matches = enumerate(mapping.model_dump().values(), 1)
    links = [SentenceLink(base=at, targets=sorted(set(found))) for at, found in matches if found]
    return {"base_sentences": bases, "target_sentences": targets, "links": links}
