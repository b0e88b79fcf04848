"""Taking one batch through a pipeline: stored results first, then one graph thread."""

from itertools import count

from langchain_core.runnables import RunnableConfig
from langsmith import tracing_context

from a3e.jsontext import digest, to_json
from a3e.models.model import priority
from a3e.schema import Item
from a3e.store import Cache, Checkpointer, Outcome

from .pipeline import Pipeline

_MOST_STEPS = 1000


class Runner:
    def __init__(
        self, pipeline: Pipeline, cache: Cache | None, checkpointer: Checkpointer | None = None
    ) -> None:
        self.pipeline = pipeline
        self._cache = cache
        self._checkpointer = checkpointer
        self._graph = pipeline.graph.compile(checkpointer=checkpointer or False)
        self._batches = count()

    async def process(self, items: list[Item], thread_prefix: str = "") -> list[Outcome]:
        """One outcome for each item, in order. An item that comes with an `error` just fails."""
        priority.set(next(self._batches))
        keys = list(map(self.pipeline.key, items))
        outcomes = self._cache.results(keys) if self._cache else {}
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in outcomes}:
            thread = thread_prefix + digest(list(new))
            finished = await self._invoke(list(new.values()), thread)
            made = dict(zip(new, map(self._outcome, finished), strict=True))
            outcomes |= self._cache.add_results(made) if self._cache else made
            if self._checkpointer:
                self._checkpointer.delete_thread(thread)
        return [outcomes[key] for key in keys]

    async def _invoke(self, items: list[Item], thread: str) -> list[Item]:
        config = RunnableConfig(configurable={"thread_id": thread}, recursion_limit=_MOST_STEPS)
        begun = self._checkpointer and self._checkpointer.get_tuple(config)
        # A stray LANGCHAIN_TRACING_V2 in the environment would send the stories to LangSmith.
        with tracing_context(enabled=False):
            state = await self._graph.ainvoke(None if begun else {"items": items}, config)
        return list(state["items"])

    def _outcome(self, item: Item) -> Outcome:
        ok = "error" not in item
        # A step may leave a `failure` of its own, to keep what the row had reached.
        result = (
            item["result"] if ok else item.get("failure") or self.pipeline.failure(item["error"])
        )
        return Outcome(ok, to_json(result), to_json(item.get("usage", {})))
