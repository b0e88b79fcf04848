"""Cutting a stream into batches, and working on several at once without losing their order."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

LINGER_SECONDS = 0.05
"""How long a batch waits for slow input before it leaves part full."""
_HELD_PER_RUNNING = 4


class _Inbox(Generic[T]):
    """Reads a source a little ahead. A blocking source gets a thread of its own."""

    def __init__(self, source: Iterable[T] | AsyncIterable[T], room: int) -> None:
        self.items: list[T] = []
        self.changed = asyncio.Event()
        self.ended = False
        self.error: BaseException | None = None
        self._room = room
        self._taken = asyncio.Event()
        self._places = threading.Semaphore(room)
        self._closed = False
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        if isinstance(source, AsyncIterable):
            self._task = asyncio.create_task(self._read_async(source))
        else:
            # A daemon, because a read from a pipe cannot be interrupted.
            arguments = (self._read_blocking, source)
            threading.Thread(target=copy_context().run, args=arguments, daemon=True).start()

    async def wait_for(self, count: int) -> None:
        while len(self.items) < count and not self.ended:
            self.changed.clear()
            await self.changed.wait()

    def take(self) -> list[T]:
        items, self.items = self.items, []
        self._places.release(len(items))
        self._taken.set()
        return items

    def close(self) -> None:
        self._closed = True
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
                self._tell(self._put, item)
                self._places.acquire()
                if self._closed:
                    return
        except BaseException as error:  # noqa: BLE001 - raised again once earlier items are served
            self._tell(self._end, error)
        else:
            self._tell(self._end, None)

    def _tell(self, callback: Callable[[Any], None], value: object) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody is listening.
            self._loop.call_soon_threadsafe(callback, value)

    def _put(self, item: T) -> None:
        self.items.append(item)
        self.changed.set()

    def _end(self, error: BaseException | None) -> None:
        self.ended, self.error = True, error
        self.changed.set()


async def in_batches(source: Iterable[T] | AsyncIterable[T], size: int) -> AsyncGenerator[list[T]]:
    inbox = _Inbox(source, size)
    try:
        while True:
            await inbox.wait_for(1)
            if not inbox.items:
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    await inbox.wait_for(size)
            yield inbox.take()
        if inbox.error:
            raise inbox.error
    finally:
        inbox.close()


async def overlapped(
    batches: AsyncGenerator[T], work: Callable[[T], Awaitable[R]], limit: int
) -> AsyncGenerator[R]:
    """Work on up to `limit` batches at once, and yield their results in order.

    Finished batches may queue behind a slow one, up to a bound, so that it stalls nothing.
    """
    started: asyncio.Queue[asyncio.Future[R] | None] = asyncio.Queue()
    running, held = asyncio.Semaphore(limit), asyncio.Semaphore(limit * _HELD_PER_RUNNING)
    unfinished: set[asyncio.Future[Any]] = set()

    async def start_all() -> None:
        try:
            async for batch in batches:
                await held.acquire()
                await running.acquire()
                task = asyncio.ensure_future(work(batch))
                task.add_done_callback(lambda _: running.release())
                unfinished.add(task)
                started.put_nowait(task)
        finally:
            started.put_nowait(None)
            await batches.aclose()

    starter = asyncio.create_task(start_all())
    unfinished.add(starter)
    try:
        while task := await started.get():
            yield await task
            unfinished.remove(task)
            held.release()
        await starter
    finally:
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
