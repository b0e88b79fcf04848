"""Getting an answer from whichever replica is up, and telling a bad request from a dead server."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from typing import Any

from a3e.errors import A3EError, PausedError, RowError, UnreachableError
from a3e.settings import Settings

from .dialect import read_completion
from .replica import Replica, Response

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
