"""A graph is wired once, for one item. From that wiring comes the same graph for a batch.

LangGraph's work for each step costs more than our own. A batch's graph has the same nodes, and each
takes all the items that are due there side by side, so that the items share that cost.
"""

from __future__ import annotations

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self, TypedDict, get_type_hints

from langgraph.channels import Topic
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langgraph.types import Checkpointer, Command, Send

from a3e.errors import RowError
from a3e.models.model import meter, reply_keys
from a3e.schema import Item

USAGE, REPLY_KEYS, FAILURE = "_usage", "_reply_keys", "_failure"
"""What a batch notes in an item's state: its tokens, its replies, and a RowError that ended it."""


class Visit(TypedDict):
    """An item that is due at a node."""

    node: str
    item: str
    sent: Item | None
    """What a router sent the node in place of the item's state."""


@dataclass
class BatchContext:
    runtime: Runtime[Any]
    """What the nodes and routers get."""
    count_steps: Callable[[int], None]
    """Hears how many more, or fewer, nodes are at work on an item."""


class ItemGraph(StateGraph[Any, Any, Any, Any]):
    """A StateGraph that remembers its plain functions, and so can give its form for a batch.

    Nodes are async and routers are not. Branches that join must be equally long.
    """

    def __init__(self, *args: Any, **schemas: Any) -> None:
        super().__init__(*args, **schemas)
        self._actions: dict[str, Any] = {}
        self._routers: dict[str, Callable[..., Any]] = {}
        self._edges: list[tuple[str, str]] = []

    def add_node(self, name: str, action: Any, **options: Any) -> Self:  # type: ignore[override]
        """`action` may be another ItemGraph, and `options` are then for compiling that."""
        self._actions[name] = action
        if isinstance(action, ItemGraph):
            return super().add_node(name, action.compile(**options))
        return super().add_node(name, action, **options)

    def add_edge(self, start_key: str | list[str], end_key: str) -> Self:
        starts = [start_key] if isinstance(start_key, str) else start_key
        self._edges += [(start, end_key) for start in starts]
        return super().add_edge(start_key, end_key)

    def add_conditional_edges(self, source: str, path: Any, path_map: Any = None) -> Self:
        self._routers[source] = path
        return super().add_conditional_edges(source, path, path_map)

    def for_batches(self, checkpointer: Checkpointer = False) -> CompiledStateGraph[Any, Any]:
        """It takes what `start` gives, and a BatchContext. Its `items` are the final states."""
        fields = {
            "items": Annotated[dict[str, Item], self._merge_items],
            "due": Annotated[list[Visit], Topic(dict)],
        }
        batch: StateGraph[Any, Any] = StateGraph(TypedDict("Batch", fields), BatchContext)  # type: ignore[operator]
        for name in self._actions:
            batch.add_node(name, self._batch_node(name))
        batch.add_conditional_edges(START, _first_nodes)
        return batch.compile(checkpointer=checkpointer)

    def start(self, items: Mapping[str, Item], context: BatchContext) -> Item:
        """A batch's first state, from its items by their keys."""
        states = {key: _fields(item, self.input_schema) for key, item in items.items()}
        due = [
            visit
            for key, state in states.items()
            for visit in self._next(START, key, state, context.runtime)
        ]
        return {"items": list(states.items()), "due": due}

    def _batch_node(self, name: str) -> Any:
        async def node(state: Item, runtime: Runtime[BatchContext]) -> Command[Any]:
            items, context, action = state["items"], runtime.context, self._actions[name]
            visits = _distinct(visit for visit in state["due"] if visit["node"] == name)
            states = [visit["sent"] or items[visit["item"]] for visit in visits]
            if isinstance(action, ItemGraph):
                changes = await action._run_nested(states, context)
            else:
                changes = await _run_steps(action, states, context)
            updates = list(zip((visit["item"] for visit in visits), changes, strict=True))
            after = self._merge_items(items, updates) if name in self._routers else items
            due = [
                visit
                for key, change in updates
                if FAILURE not in change
                for visit in self._next(name, key, after[key], context.runtime)
            ]
            return Command(update={"items": updates, "due": due}, goto=_nodes(due))

        return node

    def _next(self, node: str, key: str, state: Item, runtime: Runtime[Any]) -> Iterator[Visit]:
        ways: list[Any] = [end for start, end in self._edges if start == node]
        if router := self._routers.get(node):
            chosen = _call(router, state, runtime)
            ways += chosen if isinstance(chosen, list) else [chosen]
        for way in ways:
            if isinstance(way, Send):
                yield Visit(node=way.node, item=key, sent=way.arg)
            elif way != END:
                yield Visit(node=way, item=key, sent=None)

    async def _run_nested(self, states: list[Item], context: BatchContext) -> list[Item]:
        start = self.start({str(at): state for at, state in enumerate(states)}, context)
        final = (await self._nested.ainvoke(start, context=context))["items"]
        return [_fields(each, self.output_schema, *_NOTES) for each in final.values()]

    @cached_property
    def _nested(self) -> CompiledStateGraph[Any, Any]:
        return self.for_batches()

    def _merge_items(self, items: dict[str, Item], updates: list[Any]) -> dict[str, Item]:
        merged = dict(items)
        for key, change in updates:
            old = merged.get(key, {})
            shared = self._reducers.keys() & old.keys() & change.keys()
            merged[key] = old | change | {n: self._reducers[n](old[n], change[n]) for n in shared}
        return merged

    @cached_property
    def _reducers(self) -> dict[str, Callable[[Any, Any], Any]]:
        hints = get_type_hints(self.state_schema, include_extras=True).items()
        own = {name: hint.__metadata__[-1] for name, hint in hints if hasattr(hint, "__metadata__")}
        return own | {USAGE: _add_usage, REPLY_KEYS: list.__add__}


_NOTES = (USAGE, REPLY_KEYS, FAILURE)


async def _run_steps(
    step: Callable[..., Awaitable[Item]], states: list[Item], context: BatchContext
) -> list[Item]:
    async def run(state: Item) -> Item:
        before = state.get(USAGE, {})
        meter.set(usage := Counter[str](before))
        reply_keys.set(asked := list[str]())
        try:
            change: Item = await _call(step, state, context.runtime)
        except RowError as error:
            change = {FAILURE: str(error)}
        finally:
            context.count_steps(-1)
        spent = {name: n - before.get(name, 0) for name, n in usage.items()}
        return change | {USAGE: spent, REPLY_KEYS: asked}

    context.count_steps(len(states))
    tasks = [asyncio.create_task(run(state)) for state in states]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def _first_nodes(state: Item) -> list[str]:
    return _nodes(state["due"])


def _nodes(due: list[Visit]) -> list[str]:
    return list(dict.fromkeys(visit["node"] for visit in due))


def _distinct(visits: Iterable[Visit]) -> list[Visit]:
    """Where branches join, each has announced the item."""
    return list({id(each) if each["sent"] else each["item"]: each for each in visits}.values())


def _call(function: Callable[..., Any], state: Item, runtime: Runtime[Any]) -> Any:
    return function(state, runtime) if _takes_runtime(function) else function(state)


@lru_cache(maxsize=256)
def _takes_runtime(function: Callable[..., Any]) -> bool:
    return "runtime" in inspect.signature(function).parameters


def _fields(state: Item, schema: Any, *others: str) -> Item:
    return {name: state[name] for name in (*schema.__annotations__, *others) if name in state}


def _add_usage(old: dict[str, int], new: dict[str, int]) -> dict[str, int]:
    return old | {name: old.get(name, 0) + count for name, count in new.items()}
