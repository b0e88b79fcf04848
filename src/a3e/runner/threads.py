"""The threads behind a runner: its event loop, and the reader of a blocking input."""

import asyncio
import contextvars
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, Generic, TypeVar

from a3e.errors import A3EError

T = TypeVar("T")

LINGER_SECONDS = 0.05
"""How long a batch waits for slow input before it leaves part full."""
_CLOSING_SECONDS = 10
_CLOSED = "The annotator was closed while it was in use."


class LoopThread:
    """An event loop to which callers on any thread or loop hand their work.

    So they all share one connection pool and one bound on requests in flight.
    """

    def __init__(self, on_close: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._on_close, self._process = on_close, os.getpid()
        self._is_closing, self._closing = False, threading.RLock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="a3e", daemon=True)
        self._thread.start()

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = self._submit(work)
        try:
            return future.result()
        except CancelledError:
            raise A3EError(_CLOSED) from None
        finally:
            future.cancel()

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        if asyncio.get_running_loop() is self._loop:
            return await work
        try:
            return await asyncio.wrap_future(self._submit(work))
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and not task.cancelling():
                raise A3EError(_CLOSED) from None
            raise

    def iterate(self, batches: AsyncGenerator[list[T]]) -> Iterator[T]:
        in_use = asyncio.Lock()

        async def advance() -> list[T] | None:
            async with in_use:
                return await anext(batches, None)

        async def stop() -> None:
            async with in_use:
                await batches.aclose()

        try:
            while batch := self.wait(advance()):
                yield from batch
        finally:
            with suppress(A3EError):
                self._submit(stop())

    def close(self) -> None:
        with self._closing:
            if not self._is_closing:
                self._is_closing = True
                self._loop.call_soon_threadsafe(self._loop.stop)
        if threading.current_thread() is not self._thread:
            self._thread.join(_CLOSING_SECONDS)

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._process != os.getpid():
            work.close()
            raise A3EError("An iterator cannot go on in a forked process. Start a new one there.")
        with self._closing:
            if self._is_closing:
                work.close()
                raise A3EError(_CLOSED)
            # In the caller's context, our graph would become a part of any graph that calls us.
            return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.run_until_complete(self._shut_down())
        self._loop.close()

    async def _shut_down(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._on_close()


async def in_batches(
    source: Iterable[T] | AsyncIterable[T], size: int, read_ahead: int = 0
) -> AsyncGenerator[list[T]]:
    """Cut a source that may block, or never end, into batches. Its error comes after its items."""
    reader = _Reader(source, max(size, read_ahead))
    try:
        while True:
            await reader.wait_for(1)
            if not reader.items:
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    await reader.wait_for(size)
            yield reader.take(size)
        if reader.error:
            raise reader.error
    finally:
        reader.close()


class _Reader(Generic[T]):
    """Reads a source a bounded way ahead. A blocking source gets a thread of its own."""

    def __init__(self, source: Iterable[T] | AsyncIterable[T], room: int) -> None:
        self.items: list[T] = []
        self.error: BaseException | None = None
        self._room = room
        self._changed, self._taken = asyncio.Event(), asyncio.Event()
        self._places = threading.Semaphore(room)
        self._has_ended = self._is_closed = False
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        if isinstance(source, AsyncIterable):
            self._task = asyncio.create_task(self._read_async(source))
        else:
            # A daemon, because a read from a pipe cannot be interrupted.
            run = contextvars.copy_context().run
            threading.Thread(target=run, args=(self._read_blocking, source), daemon=True).start()

    async def wait_for(self, count: int) -> None:
        while len(self.items) < count and not self._has_ended:
            self._changed.clear()
            await self._changed.wait()

    def take(self, count: int) -> list[T]:
        taken, self.items = self.items[:count], self.items[count:]
        self._places.release(len(taken))
        self._taken.set()
        return taken

    def close(self) -> None:
        self._is_closed = True
        self._places.release()
        if self._task:
            self._task.cancel()

    async def _read_async(self, source: AsyncIterable[T]) -> None:
        try:
            async for item in source:
                self._put(item)
                while len(self.items) >= self._room:
                    self._taken.clear()
                    await self._taken.wait()
        except Exception as error:  # noqa: BLE001 - raised again once earlier items are served
            self._end(error)
        else:
            self._end(None)

    def _read_blocking(self, source: Iterable[T]) -> None:
        try:
            self._places.acquire()
            for item in source:
                call_from_thread(self._loop, self._put, item)
                self._places.acquire()
                if self._is_closed:
                    return
        except BaseException as error:  # noqa: BLE001 - raised again once earlier items are served
            call_from_thread(self._loop, self._end, error)
        else:
            call_from_thread(self._loop, self._end, None)

    def _put(self, item: T) -> None:
        self.items.append(item)
        self._changed.set()

    def _end(self, error: BaseException | None) -> None:
        self._has_ended, self.error = True, error
        self._changed.set()


def call_from_thread(
    loop: asyncio.AbstractEventLoop, call: Callable[..., None], *args: Any
) -> None:
    with suppress(RuntimeError):  # The loop has closed, so nobody is listening.
        loop.call_soon_threadsafe(call, *args)
