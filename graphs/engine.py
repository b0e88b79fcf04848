"""An event loop on a thread of its own, where one Annotator's models and database live.

Callers on any thread or loop hand their work over to it, so that they all share one connection
pool and one bound on requests in flight.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from a3e.errors import A3EError
from a3e.schema import Item, Label
from a3e.settings import Settings
from a3e.store import Cache, Job, Outcome, explaining_errors, open_database

from .annotation import annotation_pipeline
from .pipeline import Pipeline
from .runner import Runner
from .workspace import Workspace

T = TypeVar("T")

_CLOSING_SECONDS = 10


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.process_id = os.getpid()
        self._settings = settings
        self._workspace = Workspace()
        self._files = ExitStack()
        self._runners: dict[frozenset[Label], Runner] = {}
        self._assembling = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="a3e", daemon=True)
        self._thread.start()

    async def pipeline(self, wanted: frozenset[Label]) -> Pipeline:
        return (await asyncio.wrap_future(self.submit(self._runner(wanted)))).pipeline

    async def process(self, items: list[Item], wanted: frozenset[Label]) -> list[Outcome]:
        return await asyncio.wrap_future(self.submit(self._process(items, wanted)))

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop.is_closed():
            work.close()
            raise A3EError("The annotator was closed.")
        # In the caller's context, our graph would become a part of any graph that calls us.
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()

    def iterate(self, stream: AsyncGenerator[list[T]]) -> Iterator[T]:
        in_use = asyncio.Lock()

        async def advance() -> list[T] | None:
            async with in_use:
                return await anext(stream, None)

        async def stop() -> None:
            async with in_use:
                await stream.aclose()

        try:
            while batch := self.wait(advance()):
                yield from batch
        finally:
            with suppress(A3EError):
                self.submit(stop())

    def close(self) -> None:
        if self.process_id == os.getpid():
            self._loop.call_soon_threadsafe(self._loop.stop)
            if threading.current_thread() is not self._thread:
                self._thread.join(_CLOSING_SECONDS)

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.run_until_complete(self._shut_down())
        self._loop.close()

    async def _shut_down(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._workspace.close()
        self._files.close()

    async def _process(self, items: list[Item], wanted: frozenset[Label]) -> list[Outcome]:
        runner = await self._runner(wanted)
        with explaining_errors(self._settings.db):
            return await runner.process(items)

    async def _runner(self, wanted: frozenset[Label]) -> Runner:
        wanted = wanted if self._settings.cascade else frozenset()
        async with self._assembling:
            if self._settings.db and not self._workspace.cache:
                database = self._files.enter_context(open_database(self._settings.db))
                self._workspace.cache = Cache(database, Job())
            if wanted not in self._runners:
                pipeline = await annotation_pipeline(self._workspace, self._settings, wanted)
                self._runners[wanted] = Runner(pipeline, self._workspace.cache)
        return self._runners[wanted]
