"""The one client for OpenAI-compatible servers.

It speaks HTTP itself because ChatOpenAI spends several times as much CPU on a call, drops the
fields that tell a refusal from a fault, and retries each request on its own.
"""

from collections.abc import Sequence
from typing import Any, Self

import aiohttp

from a3e.errors import A3EError, RowError
from a3e.settings import Settings

from .chat import ChatModel, Reply, Request
from .dialect import TOO_LONG, Dialect
from .replica import Replica, Response
from .replica_pool import ReplicaPool

_PATH = "/chat/completions"
_PROBE = Request(messages=[{"role": "user", "content": "Say OK."}], max_tokens=1)


class Endpoint(ChatModel):
    def __init__(self, pool: ReplicaPool, http: aiohttp.ClientSession, settings: Settings) -> None:
        self.identity = pool.identity
        self.name = self.identity["name"]
        self._pool = pool
        self._http = http
        self._dialect = Dialect(self.name)
        self._may_grow = settings.max_tokens is None
        self._answered_as: set[str] = set()

    @classmethod
    async def connect(
        cls,
        urls: Sequence[str],
        name: str | None,
        key: str | None,
        key_name: str,
        settings: Settings,
    ) -> Self:
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise A3EError(f"{key_name} holds characters that no key has.")
        http = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {key}"} if key else None,
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        try:
            pool = ReplicaPool([Replica(url, http, key, key_name) for url in urls], settings)
            await pool.identify(name)
        except BaseException:
            await http.close()
            raise
        return cls(pool, http, settings)

    async def complete(self, request: Request) -> Reply:
        had_room = self._dialect.thinking_tokens
        reply = await self._complete(request)
        if reply.cut_off and not reply.answer and not had_room and self._may_grow:
            self._dialect.make_room_for_thinking()
            return await self._complete(request)
        return reply

    async def close(self) -> None:
        await self._http.close()

    def observations(self) -> dict[str, Any]:
        return {
            "answered_as": sorted(self._answered_as),
            "refused_fields": sorted(self._dialect.refused),
        }

    async def _complete(self, request: Request) -> Reply:
        while True:
            body = self._dialect.body(request)
            response = await self._post(body)
            if response.reply or not self._dialect.learn_from_refusal(body, response.text):
                break
        reply = response.reply or await self._ask_with_less(body, response)
        self._answered_as.add(str(reply.model or self.name))
        return reply

    async def _ask_with_less(self, body: dict[str, Any], refusal: Response) -> Reply:
        """Try once without what a server may refuse unnamed, and otherwise fail the row."""
        if refusal.status in (404, 405) or refusal.status < 400:
            raise A3EError(
                f"The server has no chat endpoint for {self.name} ({refusal}). "
                "Check --base-url and --model."
            )
        too_long = refusal.status == 413 or bool(TOO_LONG.search(refusal.text))
        # Some servers count the room reserved for the reply against the context.
        doubtful = {"max_tokens", "max_completion_tokens"} if too_long else {"response_format"}
        if doubtful & body.keys():
            response = await self._post({k: v for k, v in body.items() if k not in doubtful})
            if response.reply:
                if not too_long:
                    self._dialect.refuse("response_format")
                return response.reply
        problem = "the prompt is too long for the model" if too_long else "the server refused it"
        raise RowError(f"{problem} ({refusal})")

    async def _post(self, body: dict[str, Any]) -> Response:
        return await self._pool.post(_PATH, body, lambda: self._dialect.body(_PROBE))
