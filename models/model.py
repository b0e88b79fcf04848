"""Asking a chat model: bounded, stored before parsing, and asked again when unreadable."""

import asyncio
import heapq
import json
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from a3e.errors import InvalidReplyError, RowError
from a3e.jsontext import digest, to_json
from a3e.prompts import Prompts
from a3e.settings import Settings
from a3e.store.cache import Cache

from .chat import ChatModel, Message, Reply, Request
from .replies import CUT_OFF, ReplyModel

ATTEMPTS = 3
_ECHOED_CHARACTERS = 1500

T = TypeVar("T")
R = TypeVar("R", bound=ReplyModel)

meter: ContextVar[Counter[str] | None] = ContextVar("meter", default=None)
"""Collects the calls and tokens behind one row, stored replies included."""

reply_keys: ContextVar[list[str] | None] = ContextVar("reply_keys", default=None)
_CANCELLING_SECONDS = 0.25

priority: ContextVar[int] = ContextVar("priority", default=0)
"""The number of the batch that is asking. Older batches go first, so results come steadily."""


class PrioritySemaphore:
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


_SLOTS: WeakKeyDictionary[ChatModel, PrioritySemaphore] = WeakKeyDictionary()
"""One bound for each chat model, however many pipelines ask it."""


def reply_key(identity: dict[str, Any], request: Request) -> str:
    # Unset fields are left out, so that a field added later keeps stored replies findable.
    return digest(identity, {k: v for k, v in vars(request).items() if v})


class Model:
    def __init__(self, chat: ChatModel, settings: Settings, cache: Cache | None = None) -> None:
        self.chat = chat
        self.settings = settings
        self.spent: Counter[str] = Counter()
        """Calls and tokens of this process alone."""
        self._cache = cache
        self._slots = _SLOTS.setdefault(chat, PrioritySemaphore(settings.concurrency))
        self._being_asked: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        prompts = Prompts(settings.prompts)
        self._retry = prompts["retry"]
        self.recipe: dict[str, Any] = {
            "model": chat.identity,
            "temperature": settings.sampling_temperature,
            "seed": settings.seed,
            "max_tokens": settings.max_tokens,
            "retry_prompt": prompts.hashes["retry"],
        }

    def request(self, prompt: str | list[Message], *, max_tokens: int, **fields: Any) -> Request:
        """A request under the user's settings. `max_tokens` is the step's own default."""
        fields.setdefault("temperature", self.settings.sampling_temperature)
        return Request(
            messages=[{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt,
            max_tokens=self.settings.max_tokens or max_tokens,
            seed=self.settings.seed,
            **fields,
        )

    async def ask_json(self, request: Request, form: type[R]) -> R:
        return await self._ask(replace(request, schema=form.reply_schema()), form.read)

    async def ask_text(self, request: Request, parse: Callable[[str], T]) -> T:
        """`parse` gets the finished answer, and raises InvalidReplyError to have it asked again."""

        def read(reply: Reply) -> T:
            if reply.cut_off:
                raise InvalidReplyError(CUT_OFF)
            return parse(reply.answer)

        return await self._ask(request, read)

    async def reply(self, request: Request) -> Reply:
        """One raw reply, from the store if it is there."""
        reply = await (self._stored(request, self._cache) if self._cache else self._call(request))
        if (usage := meter.get()) is not None:
            usage.update(reply.usage)
        return reply

    def key(self, request: Request) -> str:
        return reply_key(self.chat.identity, request)

    def retry_of(self, request: Request, reply: Reply, problem: str) -> Request:
        """The next attempt: the same question, the failed reply, and what was wrong with it."""
        question = request.messages[:-2] if request.attempt else request.messages
        feedback: list[Message] = [
            {"role": "assistant", "content": reply.answer[:_ECHOED_CHARACTERS] or "(nothing)"},
            {"role": "user", "content": self._retry.render(problem=problem)},
        ]
        grows = reply.cut_off and self.settings.max_tokens is None
        return replace(
            request,
            messages=question + feedback,
            max_tokens=request.max_tokens * (2 if grows else 1),
            attempt=request.attempt + 1,
        )

    async def _ask(self, request: Request, read: Callable[[Reply], T]) -> T:
        failed = []
        for _ in range(ATTEMPTS):
            reply = await self.reply(request)
            try:
                return read(reply)
            except InvalidReplyError as error:
                problem = str(error)
            failed.append(self.key(request))
            request = self.retry_of(request, reply, problem)
        if self._cache:
            # The row is tried again on resume, and must then reach the model.
            self._cache.retire_replies(failed)
        raise RowError(f"no usable reply in {ATTEMPTS} attempts; the last: {problem}")

    async def _stored(self, request: Request, cache: Cache) -> Reply:
        key = self.key(request)
        # Equal requests take turns, so that they cost one call and get one answer.
        async with self._being_asked.setdefault(key, asyncio.Lock()):
            if body := cache.reply(key):
                return Reply(**json.loads(body))
            reply = await self._call(request)
            cache.add_reply(key, to_json(vars(reply)))
            return reply

    async def _call(self, request: Request) -> Reply:
        async with self._slots:
            reply = await self.chat.complete(request)
        self.spent.update(reply.usage)
        return reply
