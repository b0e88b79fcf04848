"""Asking a chat model: bounded, stored before parsing, and asked again when unreadable."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from a3e.errors import A3EError, InvalidReplyError, RowError
from a3e.jsontext import digest, to_json
from a3e.prompts.loader import Prompts
from a3e.settings import Settings
from a3e.store.jobs import Cache

from .chat import ChatModel, Message, Reply, Request
from .replies import CUT_OFF, CheckFailedError, Fallback, ReplyModel

ATTEMPTS = 3
SMALLEST_CONTEXT = 480
"""A lower count of prompt tokens is no sign of a full context, but of odd counting."""
_OUR_FIELDS = ("model", "messages", "prompt", "stream", "n")
_ECHOED_CHARACTERS = 1500
_CANCELLING_SECONDS = 0.25

T = TypeVar("T")
R = TypeVar("R", bound=ReplyModel)

meter: ContextVar[Counter[str] | None] = ContextVar("meter", default=None)
"""Collects the calls and tokens behind one row, stored replies included."""

reply_keys: ContextVar[list[str] | None] = ContextVar("reply_keys", default=None)
"""Collects the keys of the stored replies behind one row, failed attempts included."""

_SLOTS: WeakKeyDictionary[ChatModel, asyncio.Semaphore] = WeakKeyDictionary()
"""One bound for each chat model, however many tasks ask it."""


def reply_key(identity: dict[str, Any], request: Request) -> str:
    """What a request's reply is stored under."""
    # Unset fields are left out, so that a field added later keeps stored replies findable.
    fields = {k: v for k, v in vars(request).items() if v or (k == "thinking" and v is False)}
    return digest(identity, fields)


def shortened_error(request: Request, reply: Reply) -> RowError:
    """The failure of a row whose prompt the server cut without saying so."""
    return RowError(
        f"the server read only {reply.prompt_tokens:,} tokens of a prompt of {request.words:,} "
        "words. Raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)"
    )


class Model:
    """A chat model under the user's settings, with a store for its replies."""

    def __init__(self, chat: ChatModel, settings: Settings, cache: Cache | None = None) -> None:
        self.chat = chat
        self.settings = settings
        self.spent: Counter[str] = Counter()
        """Calls and tokens of this process alone."""
        self._cache = cache
        self._slots = _SLOTS.setdefault(chat, asyncio.Semaphore(settings.concurrency))
        self._being_asked: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        prompts = Prompts(settings.prompts)
        self._retry = prompts["retry"]
        self._extras = _extras(settings)
        self.recipe: dict[str, Any] = {
            "model": chat.identity,
            "temperature": settings.sampling_temperature,
            "seed": settings.seed,
            "max_tokens": settings.max_tokens,
            "retry_prompt": prompts.hashes["retry"],
            **self._extras,
        }
        """All that decides this model's replies, apart from the questions."""

    def request(self, prompt: str | list[Message], *, max_tokens: int, **fields: Any) -> Request:
        """A request under the user's settings. `max_tokens` is the step's own default."""
        fields.setdefault("temperature", self.settings.sampling_temperature)
        return Request(
            messages=[{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt,
            max_tokens=self.settings.max_tokens or max_tokens,
            seed=self.settings.seed,
            **self._extras | fields,
        )

    async def ask_json(
        self, request: Request, form: type[R], check: Callable[[R], None] | None = None
    ) -> R:
        """Ask for a reply in this form. `check` raises InvalidReplyError to have it asked again.

        If no attempt passes, but one was well formed, CheckFailedError carries the last such.
        """

        def read(reply: Reply, _: Request) -> R:
            found = form.read(reply, request)
            try:
                if check:
                    check(found)
            except InvalidReplyError as error:
                raise CheckFailedError(str(error), found) from error
            return found

        return await self._ask(replace(request, schema=form.reply_schema()), read, self.retry_of)

    async def ask_text(
        self, request: Request, parse: Callable[[str], T], fallback: Fallback[T] | None = None
    ) -> T:
        """`parse` gets the finished answer, and raises InvalidReplyError to have it asked again.

        With a `fallback`, it is then asked for as JSON, which a server can enforce.
        """

        def read(reply: Reply, asked: Request) -> T:
            if fallback and asked.schema:
                return fallback.read(reply, asked, parse)
            if reply.cut_off:
                raise InvalidReplyError(CUT_OFF)
            return parse(reply.answer)

        def retry(asked: Request, reply: Reply, problem: str) -> Request:
            again = self.retry_of(asked, reply, problem)
            # Reasoning that the user's own limit cut short would give another method's answer.
            is_starved = reply.cut_off and self.settings.max_tokens and not asked.schema
            return fallback.request(again, reply, problem) if fallback and not is_starved else again

        return await self._ask(request, read, retry)

    async def reply(self, request: Request) -> Reply:
        """One raw reply, from the store if it is there. Raise RowError if it answers nothing."""
        reply = await (self._stored(request, self._cache) if self._cache else self._call(request))
        if (usage := meter.get()) is not None:
            usage.update(reply.usage)
        if reply.refusal:
            self._retire([request])
            raise RowError(f"the model or its filter declined ({reply.refusal[:300]})")
        read = reply.prompt_tokens or 0
        if SMALLEST_CONTEXT <= read < len(request.text) / 8 and read < request.words / 2:
            self._retire([request])
            raise shortened_error(request, reply)
        return reply

    def key(self, request: Request) -> str:
        """What the request's reply is stored under."""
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

    async def _ask(
        self,
        request: Request,
        read: Callable[[Reply, Request], T],
        retry: Callable[[Request, Reply, str], Request],
    ) -> T:
        asked, well_formed, first_count = [], None, None
        for _ in range(ATTEMPTS):
            reply = await self.reply(request)
            asked.append(request)
            first_count = first_count or reply.prompt_tokens
            if first_count and (reply.prompt_tokens or first_count) < first_count / 2:
                # To fit a chat into its context, a server drops the oldest message: the question.
                self._retire(asked)
                raise shortened_error(request, reply)
            try:
                return read(reply, request)
            except CheckFailedError as error:
                problem, well_formed = str(error), error
            except InvalidReplyError as error:
                problem = str(error)
            request = retry(request, reply, problem)
        if well_formed:
            raise well_formed
        self._retire(asked)
        advice = "; raise --max-tokens" if problem == CUT_OFF else ""
        raise RowError(f"no usable reply in {ATTEMPTS} attempts; the last: {problem}{advice}")

    def _retire(self, requests: list[Request]) -> None:
        """A failed row is tried again on resume, and must then reach the model."""
        if self._cache:
            self._cache.retire_replies([self.key(request) for request in requests])

    async def _stored(self, request: Request, cache: Cache) -> Reply:
        key = self.key(request)
        if (keys := reply_keys.get()) is not None:
            keys.append(key)
        # Equal requests take turns, so that they cost one call and get one answer.
        async with self._being_asked.setdefault(key, asyncio.Lock()):
            if body := cache.reply(key):
                return Reply(**json.loads(body))
            reply = await self._call(request)
            cache.add_reply(key, to_json(vars(reply)))
            return reply

    async def _call(self, request: Request) -> Reply:
        await self._slots.acquire()
        try:
            reply = await self.chat.complete(request)
        except BaseException as error:
            # Unless just this row failed, the waiters are about to be cancelled: start no calls.
            wait = 0 if isinstance(error, RowError) else _CANCELLING_SECONDS
            asyncio.get_running_loop().call_later(wait, self._slots.release)
            raise
        self._slots.release()
        self.spent.update(reply.usage)
        return reply


def _extras(settings: Settings) -> dict[str, Any]:
    extras: dict[str, Any] = {} if settings.thinking is None else {"thinking": settings.thinking}
    if settings.extra_body:
        if ours := [name for name in _OUR_FIELDS if name in settings.extra_body]:
            raise A3EError(f"--extra-body cannot set {', '.join(ours)}.")
        extras["extra_body"] = json.loads(json.dumps(settings.extra_body, sort_keys=True))
    return extras
