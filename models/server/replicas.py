"""One server address: its HTTP, the model it serves, and when to leave it alone."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from a3e.errors import A3EError, PausedError, RowError, UnreachableError
from a3e.settings import Settings

from ..chat import Reply, read_completion

CONNECT_SECONDS = 5
_LISTING_SECONDS = 10
_SHORTEST_SECRET = 6
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 10.0


class Response(NamedTuple):
    status: int
    """0 where no answer came."""
    text: str
    retry_after: float | None = None
    timed_out: bool = False
    reply: Reply | None = None

    @property
    def is_passing_fault(self) -> bool:
        return self.status in (0, 408, 409, 429) or self.status >= 500

    def __str__(self) -> str:
        detail = " ".join(self.text.split())[:300]
        return f"HTTP {self.status}: {detail}" if self.status else detail


class Replica:
    def __init__(self, url: str, http: aiohttp.ClientSession, key: str | None, key_name: str):
        self.url = _checked(url, key_name)
        self.in_flight = 0
        self.resting_until = 0.0
        self.identity: dict[str, Any] | None = None
        self._rests = 0
        self._http = http
        self._key, self._key_name = key, key_name
        self._proxy = _proxy_for(self.url)

    async def send(self, path: str, body: object, seconds: float) -> Response:
        """POST the body, or GET if there is none. A refused key raises; other faults return."""
        self.in_flight += 1
        try:
            response = await self._exchange(path, body, seconds)
        except aiohttp.ClientError as error:
            response = Response(0, str(error) or type(error).__name__)
        except TimeoutError:
            response = Response(0, f"no answer within {seconds:g} s", timed_out=True)
        finally:
            self.in_flight -= 1
        # A placeholder such as `x` is no secret, and masking it would garble the message.
        if self._key and len(self._key) >= _SHORTEST_SECRET and response.status != 200:
            response = response._replace(text=response.text.replace(self._key, "[key]"))
        if response.status in (401, 403):
            # Some servers echo a part of the key in their message, so it is left out.
            problem = "refused the key in" if self._key else "needs a key; set"
            raise A3EError(f"{self.url} {problem} {self._key_name} (HTTP {response.status}).")
        return response

    async def _exchange(self, path: str, body: object, seconds: float) -> Response:
        async with self._http.request(
            "POST" if body else "GET",
            self.url + path,
            json=body,
            proxy=self._proxy,
            timeout=aiohttp.ClientTimeout(seconds, sock_connect=CONNECT_SECONDS),
            # A redirect would carry the stories to an address that the user never named.
            allow_redirects=False,
        ) as answer:
            text = await answer.text("utf-8", errors="replace")
            return Response(answer.status, text, _seconds(answer.headers.get("Retry-After")))

    def rest(self, retry_after: float | None) -> None:
        """Hold back every request. Faults that arrive during a rest do not lengthen the next."""
        now = time.monotonic()
        if now >= self.resting_until:
            self.resting_until = now + min(_FIRST_WAIT * 2 ** min(self._rests, 10), _LONGEST_WAIT)
            self._rests += 1
        self.resting_until = max(self.resting_until, now + (retry_after or 0))

    def recover(self) -> None:
        self._rests = 0

    async def identify(self, name: str | None) -> dict[str, Any]:
        """Find the named model, or the only one, in the server's list."""
        served = await self._list_models()
        if served is None:
            if not name:
                raise A3EError(
                    f"{self.url} does not list its models. Check that --base-url is the address of "
                    "an OpenAI-compatible API (it usually ends in /v1), or add --model."
                )
            # Without a list, only the address tells this model from another of the same name.
            return {"name": name, "address": self.url}
        fitting = [model for model in served if not name or model["id"] in (name, f"{name}:latest")]
        if len(fitting) != 1:
            problem = f"does not serve {name!r}" if name else f"serves {len(served)} models"
            names = ", ".join(sorted(model["id"] for model in served)[:40]) or "none"
            raise A3EError(f"{self.url} {problem}. Set --model to one of: {names}.")
        return _identity(fitting[0])

    async def _list_models(self) -> list[dict[str, Any]] | None:
        for prefix in ("", "/v1") if not self.url.endswith("/v1") else ("",):
            response = await self.send(f"{prefix}/models", None, _LISTING_SECONDS)
            if response.is_passing_fault:
                raise UnreachableError(
                    f"Cannot reach {self.url} ({response}). Check --base-url, and that the server "
                    "is running and has finished loading."
                )
            with suppress(ValueError, LookupError, TypeError):
                served = [model for model in json.loads(response.text)["data"] if model["id"]]
                self.url += prefix
                return served
        return None


def _identity(model: dict[str, Any]) -> dict[str, Any]:
    """Beside the name: vLLM's path to the weights, llama.cpp's sizes, Ollama's date of pulling."""
    meta = model.get("meta") or {}
    details = {
        "root": model.get("root"),
        "parameters": meta.get("n_params"),
        "bytes": meta.get("size"),
        "pulled": model.get("created") if model.get("owned_by") == "library" else None,
    }
    return {"name": model["id"]} | {name: value for name, value in details.items() if value}


def _checked(url: str, key_name: str) -> str:
    try:
        parts = urlsplit(url.strip())
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if "@" in url or "?" in url:
        raise A3EError(f"--base-url must hold no password or query. Put the key in {key_name}.")
    if not is_address:
        raise A3EError(f"{url!r} is not an address such as http://127.0.0.1:8000/v1.")
    return url.strip().rstrip("/").removesuffix("/chat/completions")


def _proxy_for(url: str) -> str | None:
    # aiohttp's own `trust_env` looks this up on a thread for every request.
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc):
        return None
    return getproxies().get(parts.scheme)


def _seconds(retry_after: str | None) -> float | None:
    if retry_after:
        with suppress(ValueError):
            return float(retry_after)
        with suppress(ValueError):
            return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return None


log = logging.getLogger("a3e")

_FAULTS_BEFORE_PROBING = 4
_STRIKES, _STRIKES_FOR_TIMEOUT = 8, 2
_PROBE_SECONDS = 30
_LONGEST_RETRY_AFTER = 900


class ReplicaPool:
    def __init__(self, replicas: list[Replica], settings: Settings) -> None:
        self.replicas = replicas
        self.identity: dict[str, Any] = {}
        self._settings = settings
        self._last_answer = 0.0

    async def identify(self, name: str | None) -> None:
        """Learn which model is served. A replica that is down is checked when it comes back."""
        found = await asyncio.gather(
            *(self._identify(replica, name) for replica in self.replicas), return_exceptions=True
        )
        errors = [error for error in found if error is not None]
        for error in errors:
            if not self.identity or not isinstance(error, UnreachableError):
                raise error
        for error in errors:
            log.warning("%s Going on with the other addresses.", error)

    async def post(self, path: str, body: dict[str, Any], probe: Callable[[], object]) -> Response:
        """A completion or a refusal. `probe` makes a tiny request that any working server takes."""
        faults = strikes = 0
        failing_since = 0.0
        while True:
            replica = await self._next_replica()
            response = await self._try(replica, path, body, self._settings.timeout)
            if not response.is_passing_fault:
                return response
            faults += 1
            silence = self._settings.timeout if response.timed_out else 0
            failing_since = failing_since or time.monotonic() - silence
            if response.status != 429 and (response.timed_out or faults >= _FAULTS_BEFORE_PROBING):
                if await self._answers(replica, path, probe()):
                    strikes += _STRIKES_FOR_TIMEOUT if response.timed_out else 1
                if strikes >= _STRIKES:
                    raise RowError(
                        f"the server answers other requests but not this one: {response}"
                    )
            self._pause_if_hopeless(replica, response, failing_since)

    async def _next_replica(self) -> Replica:
        while True:
            now = time.monotonic()
            if ready := [replica for replica in self.replicas if replica.resting_until <= now]:
                return min(ready, key=lambda replica: replica.in_flight)
            wait = min(replica.resting_until for replica in self.replicas) - now
            if wait > _LONGEST_RETRY_AFTER:
                raise PausedError(f"The server asks for a wait of {wait / 60:.0f} minutes.")
            await asyncio.sleep(wait)

    async def _try(self, replica: Replica, path: str, body: object, seconds: float) -> Response:
        try:
            if replica.identity is None:
                await self._identify(replica, self.identity["name"])
            response = _with_reply(await replica.send(path, body, seconds))
        except UnreachableError as error:
            response = Response(0, str(error))
        if response.is_passing_fault:
            replica.rest(response.retry_after)
            if response.status == 0:
                # What comes back at this address may be another model.
                replica.identity = None
        else:
            replica.recover()
            self._last_answer = time.monotonic()
        return response

    async def _answers(self, replica: Replica, path: str, probe: object) -> bool:
        await asyncio.sleep(min(replica.resting_until - time.monotonic(), _LONGEST_RETRY_AFTER))
        seconds = min(self._settings.timeout, _PROBE_SECONDS)
        return not (await self._try(replica, path, probe, seconds)).is_passing_fault

    def _pause_if_hopeless(self, replica: Replica, response: Response, since: float) -> None:
        if "insufficient_quota" in response.text:
            raise PausedError(f"The account at {replica.url} is out of credit.")
        if time.monotonic() - max(since, self._last_answer) > self._settings.patience:
            advice = " Raise --timeout or lower --concurrency." if response.timed_out else ""
            raise PausedError(f"{replica.url} has stopped answering ({response}).{advice}")

    async def _identify(self, replica: Replica, name: str | None) -> None:
        identity = await replica.identify(name)
        self.identity = self.identity or identity
        if identity != self.identity:
            raise A3EError(f"{replica.url} serves {identity}, but this run uses {self.identity}.")
        replica.identity = identity


def _with_reply(response: Response) -> Response:
    if response.status != 200:
        return response
    try:
        return response._replace(reply=read_completion(json.loads(response.text)))
    except ValueError:
        # A gateway's error page can come with status 200.
        return Response(502, "the answer is not a chat completion")
