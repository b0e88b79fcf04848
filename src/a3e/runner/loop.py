"""The one loop: it starts batches while there is room, and yields their results in order.

A batch is one checkpointed LangGraph thread, which fans its items out to the task's own graph.
"""

import asyncio
import contextvars
import sqlite3
from collections import Counter, deque
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langsmith import tracing_context

from a3e.errors import RowError
from a3e.jsontext import digest, to_json
from a3e.models.model import meter, reply_keys
from a3e.schema import Item
from a3e.store.cache import Cache, Result
from a3e.store.database import Database

from .tasks import Task
from .threads import LoopThread, call_from_thread

T = TypeVar("T")

Finished = list[tuple[T, Result | None]]
"""Rows with their results. A row has none while one of its requests waits for a batch file."""

_MOST_STEPS = 1000
_BATCHES_HELD = 256
"""Finished batches may queue behind a slow one, up to this bound, so that it stalls nothing."""


class Window:
    """Counts the rows that are being worked on. More are started only below `size`."""

    def __init__(self, size: int) -> None:
        self.size, self.open = size, 0
        self.changed = asyncio.Event()

    def release(self, rows: int) -> None:
        self.open -= rows
        if self.open < self.size:
            self.changed.set()


class _BatchState(TypedDict):
    items: dict[str, Item]
    results: list[list[Any]]
    """For each finished item: its key, whether it is ok, its result, usage and reply keys."""


@dataclass
class _BatchContext:
    release: Callable[[int], None]
    open: int


class Loop:
    def __init__(self, task: Task, cache: Cache | None, thread: LoopThread) -> None:
        self._task, self._cache, self._thread = task, cache, thread
        self._graph = task.graph.compile(checkpointer=False)
        is_stored = cache and cache.database.path
        self.checkpointer = Checkpointer(cache.database) if cache and is_stored else None
        batch = StateGraph(_BatchState, _BatchContext).add_node("items", self._run_items)
        batch.add_edge(START, "items")
        self._batch = batch.compile(checkpointer=self.checkpointer or False)
        self._unsaved_batch = batch.compile(checkpointer=False)

    async def results(
        self,
        batches: AsyncGenerator[list[T]],
        item_of: Callable[[T], Item],
        window: Window,
        thread_of: Callable[[T], str] | None = None,
    ) -> AsyncGenerator[Finished[T]]:
        """Yield each batch with its results. Nothing is started while the caller holds one.

        `thread_of` names a batch's checkpoints after its first row; without it there are none.
        """
        started: deque[asyncio.Task[Finished[T]]] = deque()
        reading: asyncio.Future[list[T] | None] | None = None

        def watch(task: asyncio.Future[Any]) -> Any:
            task.add_done_callback(lambda _: window.changed.set())
            return task

        try:
            while True:
                window.changed.clear()
                if reading and reading.done() and not reading.exception() and reading.result():
                    rows, reading = reading.result() or [], None
                    window.open += len(rows)
                    work = self._finish(rows, item_of, window, thread_of and thread_of(rows[0]))
                    started.append(watch(asyncio.create_task(work)))
                elif started and started[0].done():
                    yield started.popleft().result()
                elif not reading and window.open < window.size and len(started) < _BATCHES_HELD:
                    reading = watch(asyncio.ensure_future(anext(batches, None)))
                elif reading and reading.done() and not started:
                    reading.result()  # The input's own error comes after the rows before it.
                    return
                else:
                    await window.changed.wait()
        finally:
            unfinished: list[asyncio.Future[Any]] = [*started, *filter(None, [reading])]
            for task in unfinished:
                task.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)
            await batches.aclose()

    async def _finish(
        self, rows: list[T], item_of: Callable[[T], Item], window: Window, thread: str | None
    ) -> Finished[T]:
        caller = asyncio.get_running_loop()
        context = _BatchContext(lambda n: call_from_thread(caller, window.release, n), len(rows))
        results = await self._thread.call(self._process(list(map(item_of, rows)), context, thread))
        window.release(context.open)
        return list(zip(rows, results, strict=True))

    async def _process(
        self, items: list[Item], context: _BatchContext, thread: str | None
    ) -> list[Result | None]:
        """Stored results are reused, and equal items are worked on once."""
        keys = list(map(self._task.key, items))
        results = self._cache.results(keys) if self._cache else {}
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in results}:
            thread = f"{thread}:{digest(list(new))}" if thread and self.checkpointer else None
            finished = await self._invoke(new, context, thread)
            made = {
                key: Result(ok, body, usage, None, asked)
                for key, ok, body, usage, asked in finished
            }
            results |= self._cache.add_results(made) if self._cache else made
            if thread and self.checkpointer:
                self.checkpointer.delete_thread(thread)
        return list(map(results.get, keys))

    async def _invoke(
        self, items: dict[str, Item], context: _BatchContext, thread: str | None
    ) -> list[list[Any]]:
        config = RunnableConfig(configurable={"thread_id": thread})
        graph = self._batch if thread else self._unsaved_batch
        has_begun = thread and self.checkpointer and self.checkpointer.get_tuple(config)
        # A stray LANGCHAIN_TRACING_V2 in the environment would send the stories to LangSmith.
        with tracing_context(enabled=False):
            start: Any = None if has_begun else {"items": items}
            return list((await graph.ainvoke(start, config, context=context))["results"])

    async def _run_items(self, state: _BatchState, runtime: Runtime[_BatchContext]) -> Item:
        async def run(key: str, item: Item) -> list[Any] | None:
            result, usage, asked = await self._result_of(item)
            runtime.context.open -= 1
            runtime.context.release(1)
            finished = [key, not result.get("error"), to_json(result), to_json(usage), asked]
            return None if usage["waiting"] else finished

        # A context of its own keeps an item's graph from running as a subgraph, which costs more.
        tasks = [
            asyncio.create_task(run(*each), context=contextvars.Context())
            for each in state["items"].items()
        ]
        try:
            return {"results": list(filter(None, await asyncio.gather(*tasks)))}
        finally:
            for task in tasks:
                task.cancel()

    async def _result_of(self, item: Item) -> tuple[Item, Counter[str], list[str]]:
        usage: Counter[str] = Counter()
        asked: list[str] = []
        meter.set(usage)
        reply_keys.set(asked)
        try:
            if "error" in item:
                raise RowError(item["error"])
            return item.get("result") or await self._ask_graph(item), usage, asked
        except RowError as error:
            return self._task.failure(str(error)), usage, asked

    async def _ask_graph(self, item: Item) -> Item:
        config = RunnableConfig(recursion_limit=_MOST_STEPS)
        with tracing_context(enabled=False):
            state = await self._graph.ainvoke(item, config, context=self._task.context)
        return dict(state[self._task.result])


class Checkpointer(SqliteSaver):
    """LangGraph's SQLite saver, on the connection that everything else uses.

    Its async saver needs a second connection, and holds its write lock across awaits. A reply
    being stored meanwhile would block the event loop on that lock for good.
    """

    def __init__(self, database: Database) -> None:
        with database.connection() as connection:
            # By default, loading a checkpoint imports and calls whatever it names.
            super().__init__(connection, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
            self.setup()
        self._database = database

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[sqlite3.Cursor]:
        opened = self._database.transaction() if transaction else self._database.connection()
        with opened as self.conn, closing(self.conn.cursor()) as cursor:
            yield cursor

    async def aget_tuple(self, *args: Any, **kwargs: Any) -> Any:
        return self.get_tuple(*args, **kwargs)

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        return self.put(*args, **kwargs)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        self.put_writes(*args, **kwargs)

    def delete_threads(self, prefix: str) -> None:
        select = "SELECT DISTINCT thread_id FROM checkpoints WHERE thread_id GLOB ?"
        for (thread,) in self._database.query(select, (f"{prefix}*",)):
            self.delete_thread(thread)
