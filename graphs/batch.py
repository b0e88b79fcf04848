"""The state that every graph carries, and the one place where steps are lifted to batches.

A step takes an item and returns only what it adds. One that raises RowError marks its item with
`error`, and later steps pass that item by. The last step sets `result`.
"""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any, Protocol, TypedDict

from langgraph.graph import StateGraph

from a3e.errors import RowError
from a3e.models.model import meter
from a3e.schema import Item


def _merge(items: list[Item], updates: list[Item]) -> list[Item]:
    if not items:
        return updates
    return [_updated(item, update) for item, update in zip(items, updates, strict=True)]


def _updated(item: Item, update: Item) -> Item:
    if "usage" in item and "usage" in update:
        return item | update | {"usage": total_usage([item, update])}
    return item | update


def total_usage(items: Iterable[Item]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for item in items:
        total.update(item.get("usage"))
    return dict(total)


class Batch(TypedDict):
    items: Annotated[list[Item], _merge]


class Node(Protocol):
    def __call__(self, state: Batch) -> Awaitable[Batch]: ...


Graph = StateGraph[Batch]
BatchStep = Callable[[list[Item]], Awaitable[list[Item]]]
Condition = Callable[[Item], bool]


def together(step: BatchStep, when: Condition | None = None) -> Node:
    """A node from a step that takes all live items at once and returns an update for each."""

    async def node(state: Batch) -> Batch:
        items = state["items"]
        live = {
            index: item
            for index, item in enumerate(items)
            if "error" not in item and (when is None or when(item))
        }
        updates = dict(zip(live, await step(list(live.values())) if live else [], strict=True))
        return {"items": [updates.get(index, {}) for index in range(len(items))]}

    return node


def each(step: Callable[..., Any], *arguments: object, when: Condition | None = None) -> Node:
    """A node from `step(item, *arguments)`. An async step runs on all items side by side."""

    async def apply(item: Item) -> Item:
        usage: Counter[str] = Counter()
        meter.set(usage)
        try:
            update: Item = await step(item, *arguments) if is_async else step(item, *arguments)
        except RowError as error:
            update = {"error": f"{step.__name__.replace('_', ' ')}: {error}"}
        return update | {"usage": dict(usage)} if usage else update

    async def apply_to_all(items: list[Item]) -> list[Item]:
        if not is_async:
            return [await apply(item) for item in items]
        tasks = [asyncio.create_task(apply(item)) for item in items]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    is_async = inspect.iscoroutinefunction(step)
    return together(apply_to_all, when)


def nested(graph: Graph) -> BatchStep:
    """A whole graph as a function from new items to finished ones, for use inside a step."""
    compiled = graph.compile(checkpointer=False)

    async def run(items: list[Item]) -> list[Item]:
        return list((await compiled.ainvoke({"items": items}))["items"])

    return run
