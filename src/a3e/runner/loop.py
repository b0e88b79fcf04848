"""The one loop: it starts batches while there is room, and yields their results in order.

A batch is one checkpointed LangGraph thread of the task's graph, in its form for batches.
"""

import asyncio
import sqlite3
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.runtime import Runtime
from langsmith import tracing_context

from a3e.graphs.batching import FAILURE, REPLY_KEYS, USAGE, BatchContext
from a3e.jsontext import digest, to_json
from a3e.schema import Item
from a3e.store.database import Database
from a3e.store.jobs import Cache, Result

from .tasks import Task
from .threads import LoopThread, call_from_thread

T = TypeVar("T")

Finished = list[tuple[T, Result | None]]
"""Rows with their results. A row has none while one of its requests waits for a batch file."""

_MOST_STEPS = 1000
_BATCHES_HELD = 256
"""Finished batches may queue behind a slow one, up to this bound, so that it stalls nothing."""


class Window:
    """Batches start only while fewer than `size` steps are under way.

    A row that waits for the others of its batch takes no step, so a slow reply idles no server.
    """

    def __init__(self, size: int) -> None:
        self.size, self.changed = size, asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._steps: dict[object, int] = {}
        self._is_watched = False

    def has_room(self) -> bool:
        """If not, `changed` is set once it has."""
        self._is_watched = True
        self._is_watched = sum(list(self._steps.values())) >= self.size
        return not self._is_watched

    def enter(self, batch: object, rows: int) -> Callable[[int], None]:
        """Gives the batch's counter of steps, which any one thread may call."""
        running, self._steps[batch] = 0, self.size  # Its first stage may be of any width.

        def count(change: int) -> None:
            nonlocal running
            running += change
            if batch in self._steps:
                self._steps[batch] = running or rows  # Between stages, the next is about to begin.
            if self._is_watched and sum(list(self._steps.values())) < self.size:
                self._is_watched = False
                call_from_thread(self._loop, self.changed.set)

        return count

    def leave(self, batch: object) -> None:
        del self._steps[batch]


class Loop:
    def __init__(self, task: Task, cache: Cache | None, thread: LoopThread) -> None:
        self._task, self._cache, self._thread = task, cache, thread
        is_stored = cache and cache.database.path
        self.checkpointer = Checkpointer(cache.database) if cache and is_stored else None
        self._unsaved_graph = task.graph.for_batches()
        self._graph = self._unsaved_graph.copy({"checkpointer": self.checkpointer})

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
                    work = self._start(rows, item_of, window, thread_of and thread_of(rows[0]))
                    started.append(watch(asyncio.create_task(work)))
                elif started and started[0].done():
                    yield started.popleft().result()
                elif not reading and len(started) < _BATCHES_HELD and window.has_room():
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

    def _start(
        self, rows: list[T], item_of: Callable[[T], Item], window: Window, thread: str | None
    ) -> Coroutine[Any, Any, Finished[T]]:
        runtime = Runtime(context=self._task.context)
        context = BatchContext(runtime, window.enter(id(rows), len(rows)))

        async def finish() -> Finished[T]:
            items = list(map(item_of, rows))
            results = await self._thread.call(self._process(items, context, thread))
            window.leave(id(rows))
            return list(zip(rows, results, strict=True))

        return finish()

    async def _process(
        self, items: list[Item], context: BatchContext, thread: str | None
    ) -> list[Result | None]:
        """Stored results are reused, and equal items are worked on once."""
        keys = list(map(self._task.key, items))
        results = self._cache.results(keys) if self._cache else {}
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in results}:
            thread = f"{thread}:{digest(list(new))}" if thread and self.checkpointer else None
            made = await self._work_on(new, context, thread)
            results |= self._cache.add_results(made) if self._cache else made
            if thread and self.checkpointer:
                self.checkpointer.delete_thread(thread)
        return list(map(results.get, keys))

    async def _work_on(
        self, items: dict[str, Item], context: BatchContext, thread: str | None
    ) -> dict[str, Result]:
        """An item that waits for a batch file gets no result."""
        config = RunnableConfig(configurable={"thread_id": thread}, recursion_limit=_MOST_STEPS)
        has_begun = thread and self.checkpointer and self.checkpointer.get_tuple(config)
        states = {key: self._without_graph(item) for key, item in items.items()}
        if asked := {key: items[key] for key, state in states.items() if not state}:
            graph = self._graph if thread else self._unsaved_graph
            start = None if has_begun else self._task.graph.start(asked, context)
            # A stray LANGCHAIN_TRACING_V2 in the environment would send the stories to LangSmith.
            with tracing_context(enabled=False):
                states |= (await graph.ainvoke(start, config, context=context))["items"]
        results = {key: self._result(state) for key, state in states.items()}
        if has_begun and (failed := {key: items[key] for key in asked if not results[key].ok}):
            # The checkpoint may have held the failure, and a failed row is tried again on resume.
            retried = await self._work_on(failed, context, None)
            return {key: each for key, each in results.items() if key not in failed} | retried
        return {k: v for k, v in results.items() if not states[k].get(USAGE, {}).get("waiting")}

    def _without_graph(self, item: Item) -> Item:
        """The final state of an item that could not be read, or that came with its result."""
        if "error" in item:
            return {FAILURE: item["error"]}
        return {self._task.result: item["result"]} if "result" in item else {}

    def _result(self, state: Item) -> Result:
        task = self._task
        result = task.failure(state[FAILURE]) if FAILURE in state else state[task.result]
        usage, asked = to_json(state.get(USAGE, {})), state.get(REPLY_KEYS, ())
        return Result(not result.get("error"), to_json(result), usage, None, asked)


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
