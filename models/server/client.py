"""The one client for OpenAI-compatible servers.

It speaks HTTP itself because ChatOpenAI spends several times as much CPU on a call, drops the
fields that tell a refusal from a fault, and retries each request on its own.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import aiohttp

from a3e.errors import A3EError, RowError
from a3e.settings import Settings

from ..chat import NEXT_TURN, THINKING_TOKENS, ChatModel, Message, Reply, Request
from .replicas import Replica, ReplicaPool, Response

_PROBE = Request(messages=[{"role": "user", "content": "Say OK."}], max_tokens=1)
_NEGLIGIBLE = 0.002
_SPLIT_CHARACTER = "the server cannot weigh a character that takes several tokens; run in process"


PREFILL = "continue_final_message"
_MOST_ALTERNATIVES = 20

log = logging.getLogger("a3e")

TOO_LONG = re.compile(
    r"context[ _](length|size|window)|max_model_len|too (long|large)|max(imum)?[ _]\w*[ _]?length",
    re.IGNORECASE,
)
_OPTIONAL_FIELDS = {
    PREFILL: re.compile(f"{PREFILL}|add_generation_prompt|prefill|last (message|role)", re.I),
    "max_tokens": re.compile(r"max_tokens.*(not supported|use .max_completion_tokens)", re.I),
    "temperature": re.compile("temperature", re.I),
    "seed": re.compile(r"\bseed\b", re.I),
    "response_format": re.compile("response_format|schema|grammar|structured", re.I),
}


@dataclass
class Dialect:
    """Starts with what most servers take, and learns from what this one refuses."""

    model: str
    refused: set[str] = field(default_factory=set)
    thinking_tokens: int = 0

    def body(self, request: Request) -> dict[str, Any]:
        # Every server knows `max_tokens`, but OpenAI's reasoning models want the newer name.
        limit = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        body: dict[str, Any] = {
            "model": self.model,
            **self._question(request),
            "temperature": request.temperature,
            limit: request.max_tokens + self.thinking_tokens,
        }
        if request.temperature:
            body["seed"] = request.sampling_seed
        if request.candidates:
            body[limit] = 1
            body["logprobs"] = _MOST_ALTERNATIVES if request.plain else True
            body |= {} if request.plain else {"top_logprobs": _MOST_ALTERNATIVES}
        if request.schema:
            schema = {"name": request.schema["title"], "schema": request.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {name: value for name, value in body.items() if name not in self.refused}

    def _question(self, request: Request) -> dict[str, Any]:
        if request.plain:
            return {"prompt": request.transcript, "stop": [NEXT_TURN]}
        if not request.prefill:
            return {"messages": request.messages}
        if PREFILL in self.refused:
            return {"messages": _ending_with(request.messages, request.prefill)}
        started = [*request.messages, {"role": "assistant", "content": request.prefill}]
        return {"messages": started, PREFILL: True, "add_generation_prompt": False}

    def learn_from_refusal(self, body: dict[str, Any], complaint: str) -> bool:
        """Stop sending the field that the complaint names. False if it names none."""
        for name, pattern in _OPTIONAL_FIELDS.items():
            if name in body and pattern.search(complaint):
                self.refuse(name)
                return True
        return False

    def refuse(self, name: str) -> None:
        if name not in self.refused:
            self.refused.add(name)
            log.warning("%s refuses the field %s; going on without it.", self.model, name)

    def make_room_for_thinking(self) -> None:
        if not self.thinking_tokens:
            self.thinking_tokens = THINKING_TOKENS
            log.warning("%s thinks first; allowing it %d more tokens.", self.model, THINKING_TOKENS)


def _ending_with(messages: list[Message], cue: str) -> list[Message]:
    """Where an answer cannot be started for the model, its start ends the question."""
    *earlier, last = messages
    content, line = last["content"], f"\n{cue}"
    ending = line if isinstance(content, str) else [{"type": "text", "text": line}]
    return [*earlier, last | {"content": content + ending}]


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
        if request.candidates:
            return await self._weigh(request)
        had_room = self._dialect.thinking_tokens
        reply = await self._complete(request)
        if reply.shows_thinking and not had_room and self._may_grow:
            self._dialect.make_room_for_thinking()
            if reply.cut_off:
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
        # llama.cpp repeats the start that it was given, and so may a model that saw it as a cue.
        return replace(reply, text=reply.text.removeprefix(request.prefill))

    async def _weigh(self, request: Request, reach: float = 1.0) -> Reply:
        """Follow each likely token that starts a candidate. Rare paths count as nothing."""
        totals = dict.fromkeys(request.candidates, 0.0)
        for token, share in (await self._first_tokens(request)).items():
            if token in totals:
                totals[token] += share
            begun = [whole for whole in totals if whole != token and whole.startswith(token)]
            if begun and token.strip() and reach * share >= _NEGLIGIBLE:
                rests = tuple(whole.removeprefix(token) for whole in begun)
                further = replace(request, prefill=request.prefill + token, candidates=rests)
                shares = (await self._weigh(further, reach * share)).probabilities or []
                for whole, rest in zip(begun, shares, strict=True):
                    totals[whole] += share * rest
        return Reply(text="", probabilities=[totals[whole] for whole in request.candidates])

    async def _first_tokens(self, request: Request) -> dict[str, float]:
        reply = await self._complete(request)
        may_split = any(not whole.lstrip()[:1].isascii() for whole in request.candidates)
        tokens = reply.first_tokens or {}
        split = sum(share for token, share in tokens.items() if not token or "\ufffd" in token)
        if may_split and (split > 10 * _NEGLIGIBLE or not (tokens or reply.text.strip(" \ufffd"))):
            raise RowError(_SPLIT_CHARACTER)
        if not tokens or (PREFILL in self._dialect.refused and not request.plain):
            raise A3EError(
                f"The server gives no token probabilities for a started answer of {self.name}. "
                "Use vLLM or llama.cpp, or run the model in this process."
            )
        return tokens

    async def _ask_with_less(self, body: dict[str, Any], refusal: Response) -> Reply:
        """Try once without what a server may refuse unnamed, and otherwise fail the row."""
        if refusal.status in (404, 405) or refusal.status < 400:
            kind = "completions" if "prompt" in body else "chat"
            raise A3EError(
                f"The server has no {kind} endpoint for {self.name} ({refusal}). "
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
        plain = "prompt" in body
        path = "/completions" if plain else "/chat/completions"
        probe = replace(_PROBE, plain=plain)
        return await self._pool.post(path, body, lambda: self._dialect.body(probe))
