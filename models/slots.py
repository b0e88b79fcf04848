"""The bound on requests in flight."""

import asyncio
import heapq
from contextvars import ContextVar
from itertools import count

_CANCELLING_SECONDS = 0.25

priority: ContextVar[int] = ContextVar("priority", default=0)
"""The number of the batch that is asking. Older batches go first, so results come steadily."""


class Slots:
    """A semaphore that serves waiters by `priority`."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()

    async def __aenter__(self) -> None:
        if self._free:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority.get(), next(self._arrivals), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._pass_on()
            raise

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is asyncio.CancelledError:
            # The waiters are most likely being cancelled too, and must not start calls meanwhile.
            asyncio.get_running_loop().call_later(_CANCELLING_SECONDS, self._pass_on)
        else:
            self._pass_on()

    def _pass_on(self) -> None:
        while self._waiting:
            *_, turn = heapq.heappop(self._waiting)
            if not turn.cancelled():
                turn.set_result(None)
                return
        self._free += 1
