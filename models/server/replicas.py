"""The addresses of one model: HTTP to each, what each serves, and which to ask next.

This speaks HTTP itself because ChatOpenAI spends several times as much CPU on a call.
"""

import asyncio
import json
import logging
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from a3e.errors import A3EError, PausedError, UnreachableError
from a3e.settings import check_addresses

from ..chat import Reply
from .errors import Failure, read_response

log = logging.getLogger("a3e")

Body = dict[str, Any]

OPENAI_URL = "https://api.openai.com/v1"
_CONNECT_SECONDS, _LISTING_SECONDS = 5, 10
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_RETRY_AFTER = 0.05, 10.0, 900
_LISTING_BYTES, _REPLY_BYTES, _BYTES_A_TOKEN = 2**24, 2**20, 32
_SHORTEST_SECRET = 6
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")


class Replica(ABC):
    """One way to reach the model, which is left alone for a while after a fault."""

    def __init__(self, url: str, key: str | None, key_name: str) -> None:
        self.url, self.key, self.key_name = url, key, key_name
        self.in_flight = 0
        self.resting_until = 0.0
        self.answers_as: str | None = None
        self._rests = 0

    async def ask(self, body: Body, seconds: float) -> Reply | Failure:
        """Send one request, once. Raise only where the model has become another."""
        self.in_flight += 1
        try:
            answer = await self._send(body, seconds)
        finally:
            self.in_flight -= 1
        if isinstance(answer, Reply):
            self._rests = 0
            self.answers_as = self.answers_as or answer.model
            if answer.model and answer.model != self.answers_as:
                raise _changed(self.url, self.answers_as, answer.model)
        elif not answer.is_refusal:
            self._rest(answer.retry_after)
        return answer

    @abstractmethod
    async def close(self) -> None:
        """Release connections and threads."""

    @abstractmethod
    async def _send(self, body: Body, seconds: float) -> Reply | Failure: ...

    def _rest(self, retry_after: float | None) -> None:
        """Hold back every request. Faults that arrive during a rest do not lengthen the next."""
        now = time.monotonic()
        if now >= self.resting_until:
            self.resting_until = now + min(_FIRST_WAIT * 2 ** min(self._rests, 10), _LONGEST_WAIT)
            self._rests += 1
        self.resting_until = max(self.resting_until, now + (retry_after or 0))


async def next_replica(replicas: Sequence[Replica], avoid: Replica | None = None) -> Replica:
    """Wait until a replica is not resting, and return the least busy one."""
    while True:
        now = time.monotonic()
        if ready := [replica for replica in replicas if replica.resting_until <= now]:
            return min(ready, key=lambda replica: (replica is avoid, replica.in_flight))
        wait = min(replica.resting_until for replica in replicas) - now
        if wait > _LONGEST_RETRY_AFTER:
            raise PausedError(f"The server asks for a wait of {wait / 60:.0f} minutes.")
        await asyncio.sleep(wait)


class HttpReplica(Replica):
    """An OpenAI-compatible server at one address."""

    def __init__(self, url: str, key: str | None, key_name: str) -> None:
        super().__init__(_checked(url), key, key_name)
        self.listed: list[str] = []
        """The names in the server's list of models, if it has one."""
        self.expected: dict[str, Any] = {}
        """What the server has to say of its model when it comes back after a fault."""
        self._may_have_changed = True
        self._proxy = _proxy_for(self.url)
        self._http: aiohttp.ClientSession | None = None

    async def describe(self, name: str | None) -> dict[str, Any]:
        """What the server's list says of the named model, or of its only one."""
        served = await self._list_models(name)
        self.listed = sorted(model["id"] for model in served)
        self._may_have_changed = False
        fitting = [m for m in served if not name or m["id"] in (name, f"{name}:latest")]
        if len({model["id"] for model in fitting}) == 1:
            return _description(fitting[0])
        if name:
            return {"name": name}
        if served:
            raise A3EError(f"{self.url} serves {len(served)} models. {self.choices}")
        raise A3EError(
            f"{self.url} does not list its models. Check that --base-url is the address of "
            "an OpenAI-compatible API (it usually ends in /v1), or add --model."
        )

    @property
    def choices(self) -> str:
        """The advice for a user who named no model, or a wrong one."""
        return f"Set --model to one of: {', '.join(self.listed[:40])}."

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    async def _send(self, body: Body, seconds: float) -> Reply | Failure:
        try:
            if self._may_have_changed:
                await self._check_model()
        except UnreachableError as error:
            return Failure(0, str(error))
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        room = limit if isinstance(limit, int) else 0
        path = "/completions" if "prompt" in body else "/chat/completions"
        text = await self._exchange(path, body, seconds, _REPLY_BYTES + _BYTES_A_TOKEN * room)
        try:
            answer = Reply.from_completion(json.loads(text)) if isinstance(text, str) else text
        except (ValueError, RecursionError):
            answer = read_response(200, text)
        if isinstance(answer, Failure) and answer.status in (0, 404, 502, 503, 504):
            self._may_have_changed = True
        return answer

    async def _check_model(self) -> None:
        found = await self.describe(self.expected["name"])
        # A date of pulling counts only once this host has given one.
        compared = (found.keys() - {"pulled"}) | self.expected.keys()
        if self.listed and any(found.get(key) != self.expected.get(key) for key in compared):
            self._may_have_changed = True
            raise _changed(self.url, self.expected, found)

    async def _list_models(self, name: str | None) -> list[dict[str, Any]]:
        for prefix in ("",) if self.url.endswith("/v1") else ("", "/v1"):
            text = await self._exchange(f"{prefix}/models", None, _LISTING_SECONDS, _LISTING_BYTES)
            if isinstance(text, str):
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    served = [m for m in json.loads(text)["data"] if isinstance(m["id"], str)]
                    self.url += prefix
                    return served
            elif isinstance(text, Failure):
                self._check_listing(text, name)
        return []

    def _check_listing(self, failure: Failure, name: str | None) -> None:
        # Some services keep their list from a key that is good for chat.
        if failure.status == 407 or (failure.status in (401, 403) and not name):
            raise refused_error(self, failure)
        if not failure.is_refusal and failure.status != 501:
            raise UnreachableError(
                f"Cannot reach {self.url} ({failure}). Check --base-url, and that the server "
                "is running and has finished loading."
            )

    async def _exchange(
        self, path: str, body: Body | None, seconds: float, most_bytes: int
    ) -> str | Reply | Failure:
        """POST the body, or GET if there is none. Only an answer with status 200 stays text."""
        try:
            async with self._session().request(
                "POST" if body else "GET",
                self.url + path,
                json=body,
                proxy=self._proxy,
                timeout=aiohttp.ClientTimeout(seconds, sock_connect=_CONNECT_SECONDS),
                # A redirect would carry the stories to an address that the user never named.
                allow_redirects=False,
            ) as response:
                content = bytearray()
                while chunk := await response.content.readany():
                    content += chunk
                    if len(content) > most_bytes:
                        return Failure(400, f"its answer runs past {most_bytes / 1e6:.0f} MB")
        except aiohttp.ClientHttpProxyError as error:
            return Failure(error.status, f"the proxy says {error.message}", status_was_sent=True)
        except aiohttp.ClientError as error:
            return Failure(0, without_key(str(error) or repr(error), self.key, in_error=True))
        except TimeoutError:
            return Failure(0, f"no answer within {seconds:g} s", timed_out=True)
        ok = response.status == 200
        text = without_key(content.decode(errors="replace"), self.key, in_error=not ok)
        wait = response.headers.get("Retry-After")
        return text if ok else read_response(response.status, text, wait)

    def _session(self) -> aiohttp.ClientSession:
        self._http = self._http or aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {self.key}"} if self.key else None,
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self._http


async def identify(replicas: Sequence[HttpReplica], name: str | None) -> dict[str, Any]:
    """The identity of the one model that all serve. A replica that is down is checked later."""
    found = await asyncio.gather(*(r.describe(name) for r in replicas), return_exceptions=True)
    described = [each for each in found if isinstance(each, dict)]
    for each in found:
        if isinstance(each, BaseException) and not (described and type(each) is UnreachableError):
            raise each
    model = _anywhere(described[0])
    for replica, each in zip(replicas, found, strict=True):
        if not isinstance(each, dict):
            log.warning("%s Going on with the other addresses.", each)
        elif _anywhere(each) != model:
            raise A3EError(f"{replica.url} serves {_anywhere(each)}, but this run uses {model}.")
        replica.expected = each if isinstance(each, dict) else model
    addresses = sorted({replica.url for replica in replicas})
    # Any two servers may share a name, a path or a size. Only these mean one model everywhere.
    if addresses == [OPENAI_URL] or _HUB_ID.fullmatch(str(model.get("root"))):
        return model
    return (described[0] if len(addresses) == 1 else model) | {"address": " ".join(addresses)}


def refused_error(replica: Replica, failure: Failure) -> A3EError:
    """What to tell the user of a server that refuses even a request with no story in it."""
    if failure.is_out_of_credit or failure.mentions_credit:
        return PausedError(f"The account at {replica.url} is out of credit ({failure}).")
    if failure.status in (401, 403):
        problem = "refused the key in" if replica.key else "needs a key; set"
        return A3EError(f"{replica.url} {problem} {replica.key_name} ({failure}).")
    if failure.status in (404, 405) or failure.status < 400:
        return A3EError(
            f"{replica.url} has no chat endpoint for this model ({failure}). "
            "Check --base-url and --model."
        )
    return A3EError(f"{replica.url} refuses every request ({failure}).")


def without_key(text: str, key: str | None, *, in_error: bool) -> str:
    """Mask the key wherever a server echoes it, and in an error also parts of it and passwords."""
    if in_error:
        text = re.sub(r"//[^\s\"]*@", "//", text)
    if not key or len(key) < _SHORTEST_SECRET:
        return text
    text = text.replace(key.replace("/", "\\/"), key).replace(f"Bearer {key}", "Bearer [key]")
    if in_error:
        return re.sub(rf"{re.escape(key)}|{re.escape(key[:8])}[\w*.-]*", "[key]", text)
    # A placeholder such as `unused` is no secret, and may be a word of a story.
    return text if key.isalpha() and len(key) < 16 else text.replace(key, "[key]")


def _changed(url: str, before: object, now: object) -> A3EError:
    return A3EError(
        f"{url} now serves {now}, but this run uses {before}. Bring that model back and resume, "
        "or repeat the command with --fresh to use the new one."
    )


def _description(model: dict[str, Any]) -> dict[str, Any]:
    """Beside the name: vLLM's path to the weights, llama.cpp's sizes, Ollama's date of pulling."""
    meta = model["meta"] if isinstance(model.get("meta"), dict) else {}
    details = {
        "root": model.get("root"),
        "parameters": meta.get("n_params"),
        "bytes": meta.get("size"),
        "pulled": model.get("created") if model.get("owned_by") == "library" else None,
    }
    return {"name": model["id"]} | {name: value for name, value in details.items() if value}


def _anywhere(description: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in description.items() if name != "pulled"}


def _checked(url: str) -> str:
    check_addresses(url)  # One from the environment has not been through Settings.
    try:
        parts = urlsplit(url.strip())
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise A3EError(f"{url!r} is not an address such as http://127.0.0.1:8000/v1.")
    return url.strip().rstrip("/").removesuffix("/chat/completions")


def _proxy_for(url: str) -> str | None:
    # aiohttp's own `trust_env` looks this up on a thread for every request.
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc):
        return None
    return getproxies().get(parts.scheme)
