"""The client for chat servers: what it sends, and whom it blames when that fails.

After a failure it sends a probe, which has the request's fields but no story. If the probe is
answered, the request is at fault. If only a barer probe is, a field is. Otherwise the server or
the account is, and no row fails.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from a3e.errors import A3EError, PausedError, RowError
from a3e.settings import Settings

from ..chat import THINKING_TOKENS, ChatModel, Reply, Request
from ..model import SMALLEST_CONTEXT, shortened_error
from .candidates import NO_PROBABILITIES, weigh
from .dialect import LIMITS, PADDING, PREFILL, SCHEMA, Dialect, probe_for, with_room
from .errors import Failure
from .replicas import HttpReplica, Replica, next_replica, refused_error

log = logging.getLogger("a3e")

_OPTIONAL = ("temperature", "seed", PREFILL, "chat_template_kwargs", "reasoning_effort")
_PROBE_SECONDS = 30
_SIMPLEST_SCHEMA = {
    "title": "Probe",
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
# A refusal counts 6 against a request, a timeout 3, and any other fault 1.
_STRIKES_TO_PROBE, _STRIKES_TO_LIGHTEN, _STRIKES_TO_FAIL = 3, 6, 12
_TOO_MANY_TO_BLAME = 8
_ORDINARY_CHARACTERS = 2000


@dataclass(eq=False)
class _Trouble:
    """One request's failures so far."""

    since: float
    strikes: int = 0
    left_out: Sequence[str] = ()
    follows_probe: bool = False

    def strike(self, strikes: int, failure: Failure, dispensable: Sequence[str]) -> None:
        """Count a failure against the request: first it goes without some fields, then it fails."""
        self.strikes = strikes
        if strikes >= _STRIKES_TO_FAIL:
            raise failure.row_error()
        if strikes >= _STRIKES_TO_LIGHTEN and not self.left_out:
            self.left_out = dispensable


class Sender:
    """Gets a request answered, and decides whether a row, a field or the server is at fault."""

    def __init__(self, replicas: Sequence[Replica], dialect: Dialect, settings: Settings) -> None:
        self.replicas, self.dialect = replicas, dialect
        self._settings = settings
        self._last_reply = 0.0
        self._failing: set[_Trouble] = set()
        """The requests that have failed since the last reply."""
        self._probing = asyncio.Lock()
        self._probed: dict[tuple[Replica, str], tuple[float, bool]] = {}
        self._takes_schemas = False
        self._longest_answered = 0
        """In characters. A request of this size is known to fit the account's allowance."""

    async def send(self, request: Request) -> Reply:
        """Raise RowError for the request's own fault, and another A3EError for the server's."""
        replica, began = None, time.monotonic()
        trouble: _Trouble | None = None
        while True:
            replica, dialect = await next_replica(self.replicas, avoid=replica), self.dialect
            left_out = trouble.left_out if trouble else ()
            body = dialect.without(*left_out).body(request)
            answer = await replica.ask(body, self._settings.timeout)
            if isinstance(answer, Failure):
                # The time that a slow server spent on the request is not time that it was down.
                trouble = trouble or _Trouble(began if answer.timed_out else time.monotonic())
                await self._blame(request, answer, replica, dialect, trouble)
                continue
            self._last_reply = time.monotonic()
            self._failing.clear()
            self._takes_schemas |= SCHEMA in body
            self._longest_answered = max(self._longest_answered, len(request.text))
            if request.schema and SCHEMA in left_out:
                await self._probe_schemas(request, replica)
            return answer

    async def _blame(
        self, request: Request, failure: Failure, replica: Replica, sent: Dialect, trouble: _Trouble
    ) -> None:
        """Raise, or return to have the request sent again."""
        if failure.is_out_of_credit:
            raise refused_error(replica, failure)
        self._failing.add(trouble)
        strikes = trouble.strikes + (6 if failure.is_refusal else 3 if failure.timed_out else 1)
        if failure.status == 429 and failure.is_rate_limit:
            if trouble.follows_probe:
                trouble.follows_probe = False  # The probe may have taken its turn.
            elif await self._is_singled_out(request, failure, replica, trouble):
                trouble.follows_probe = True
                trouble.strike(trouble.strikes + 6, failure, LIMITS)
        elif failure.is_rate_limit or self._is_widespread(failure, trouble):
            self._pause_if_hopeless(replica, failure, trouble)
        elif strikes < _STRIKES_TO_PROBE:
            trouble.strikes = strikes
            self._pause_if_hopeless(replica, failure, trouble)
        elif not await self._probe(probe_for(request), replica, hurry=failure.timed_out):
            self._pause_if_hopeless(replica, failure, trouble)
        elif self.dialect == sent:
            trouble.strike(strikes, failure, LIMITS if failure.is_about_room else (SCHEMA,))

    async def _is_singled_out(
        self, request: Request, failure: Failure, replica: Replica, trouble: _Trouble
    ) -> bool:
        """Whether a 429 is for this request alone, as when it exceeds a whole minute's allowance.

        That shows only after a wait with no reply, which lets the allowance fill again. A tiny
        probe would fit into one that is nearly spent, so this probe has an ordinary size.
        """
        size, ordinary = len(request.text), self._longest_answered or _ORDINARY_CHARACTERS
        if self._patience_left(trouble) > 0:
            if size > ordinary and time.monotonic() - trouble.since > self._settings.patience:
                # Each refusal holds back the other requests, so they go first.
                while (seconds := self._patience_left(trouble)) > 0:
                    await asyncio.sleep(seconds)
            return False
        is_suspect = size > ordinary or len(self._failing) < _TOO_MANY_TO_BLAME
        probe = probe_for(request, characters=min(size, ordinary))
        if is_suspect and await self._probe(probe, replica, hurry=False):
            return True
        self._pause_if_hopeless(replica, failure, trouble)
        return False

    def _is_widespread(self, failure: Failure, trouble: _Trouble) -> bool:
        """An overloaded server may answer a probe and nothing else."""
        if failure.is_refusal or trouble.strikes < _STRIKES_TO_FAIL - 3:
            return False
        overloaded = failure.status in (503, 529) and self._last_reply <= trouble.since
        return overloaded or len(self._failing) >= _TOO_MANY_TO_BLAME

    def _patience_left(self, trouble: _Trouble) -> float:
        return max(trouble.since, self._last_reply) + self._settings.patience - time.monotonic()

    def _pause_if_hopeless(self, replica: Replica, failure: Failure, trouble: _Trouble) -> None:
        if self._patience_left(trouble) < 0:
            advice = " Raise --timeout or lower --concurrency." if failure.timed_out else ""
            raise PausedError(f"{replica.url} has stopped answering ({failure}).{advice}")

    async def _probe(self, probe: Request, replica: Replica, *, hurry: bool) -> bool:
        """Whether the replica answers the probe, once refused fields are left out."""
        asked = time.monotonic()
        seconds = min(self._settings.timeout, _PROBE_SECONDS) if hurry else self._settings.timeout
        async with self._probing:
            # Requests that fail together share one probe.
            known = self._probed.get((replica, repr(probe)))
            if not known or known[0] < asked:
                answer = await (await next_replica([replica])).ask(
                    self.dialect.body(probe), seconds
                )
                if isinstance(answer, Failure) and answer.is_refusal:
                    answer = await self._find_refused_fields(probe, replica, seconds)
                known = self._probed[replica, repr(probe)] = (
                    time.monotonic(),
                    isinstance(answer, Reply),
                )
        return known[1]

    async def _find_refused_fields(
        self, probe: Request, replica: Replica, seconds: float
    ) -> Reply | Failure:
        """Start from the barest request, and put the fields back one at a time."""
        dialect = self.dialect.without(*LIMITS, *_OPTIONAL)
        answer = await replica.ask(dialect.body(probe), seconds)
        if isinstance(answer, Failure):
            if answer.is_refusal or answer.is_out_of_credit:
                raise _server_error(probe, replica, answer)
            return answer
        for name in (*LIMITS, *_OPTIONAL):
            fuller = replace(dialect, refused=dialect.refused - ({name} - self.dialect.refused))
            if fuller.body(probe) != dialect.body(probe):
                tried = await replica.ask(fuller.body(probe), seconds)
                if isinstance(tried, Failure):
                    if not tried.is_refusal or tried.is_out_of_credit:
                        return tried
                    self._drop(name, tried)
                    continue
            dialect = fuller
        return answer

    async def _probe_schemas(self, request: Request, replica: Replica) -> None:
        """One request did better without its schema. Give schemas up only if none is taken."""
        probe = replace(probe_for(request), schema=_SIMPLEST_SCHEMA, max_tokens=request.max_tokens)
        async with self._probing:
            faults = 0
            while not self._takes_schemas and SCHEMA not in self.dialect.refused:
                answer = await replica.ask(self.dialect.body(probe), self._settings.timeout)
                if isinstance(answer, Reply):
                    self._takes_schemas = True
                elif answer.is_rate_limit or not answer.status:
                    return
                elif answer.is_refusal or (faults := faults + 1) >= _STRIKES_TO_PROBE:
                    self._drop(SCHEMA, answer)

    def _drop(self, name: str, failure: Failure) -> None:
        self.dialect = self.dialect.without(name)
        log.warning("%s refuses %s (%s); going on without it.", self.dialect.model, name, failure)


class ServerChat(ChatModel):
    """A model behind replicas. It gives thinking room, and notices a prompt that was cut."""

    def __init__(self, sender: Sender, identity: dict[str, Any], settings: Settings) -> None:
        self.name, self.identity = identity["name"], identity
        self._sender = sender
        self._may_grow = settings.max_tokens is None
        self._thinks = self._answers_in_reasoning = False
        self._most_tokens_read = 0

    async def complete(self, request: Request) -> Reply:
        if request.candidates:
            shares = await weigh(request, self._ask)
            if PREFILL in self._sender.dialect.refused and not request.plain:
                raise A3EError(NO_PROBABILITIES)
            return Reply(text="", probabilities=shares)
        room = self._may_grow and bool(self._thinks or request.thinking)
        reply = await self._ask(with_room(request) if room else request)
        # Where the template opens the tag, thinking that is cut off shows only as prose.
        prose = request.schema and not reply.text.lstrip().startswith(("{", "`"))
        if self._may_grow and not room and reply.cut_off and (reply.shows_thinking or prose):
            self._note_thinking(reply)
            reply = await self._ask(with_room(request))
        self._note_thinking(reply)
        await self._check_read_whole(request, reply)
        return reply

    async def check_unlisted(self, replica: HttpReplica) -> None:
        """Lists leave out deployments, prefixes and suffixes, so a name is tried, not looked up."""
        probe = probe_for(Request(messages=[{"role": "user"}], max_tokens=1))
        wrong = f"{replica.url} does not serve {self.name!r}"
        try:
            served = (await self._sender.send(probe)).model
        except PausedError:
            raise
        except A3EError as error:
            raise A3EError(f"{wrong}. {replica.choices} {error}") from error
        if served in replica.listed and served not in self.name and self.name not in served:
            # A server of one model may answer to any name, and must not pass for another.
            body = self._sender.dialect.body(probe) | {"model": "no-such-model"}
            if isinstance(await replica.ask(body, _PROBE_SECONDS), Reply):
                raise A3EError(f"{wrong}. {replica.choices}")

    async def close(self) -> None:
        for replica in self._sender.replicas:
            await replica.close()

    def observations(self) -> dict[str, Any]:
        return {
            "answered_as": sorted({r.answers_as or self.name for r in self._sender.replicas}),
            "refused_fields": sorted(self._sender.dialect.refused),
        }

    async def _ask(self, request: Request) -> Reply:
        reply = await self._sender.send(request)
        # llama.cpp repeats the start that it was given, and so may a model that saw it as a cue.
        return replace(reply, text=reply.text.removeprefix(request.prefill))

    def _note_thinking(self, reply: Reply) -> None:
        if reply.text == reply.reasoning and not self._answers_in_reasoning:
            self._answers_in_reasoning = True
            log.warning("%s puts its answers in the reasoning field; reading them.", self.name)
        if reply.shows_thinking and self._may_grow and not self._thinks:
            self._thinks = True
            log.warning("%s thinks first; allowing it %d more tokens.", self.name, THINKING_TOKENS)

    async def _check_read_whole(self, request: Request, reply: Reply) -> None:
        """A count of tokens that is low, or as round as a context, must grow with the prompt."""
        read = reply.prompt_tokens or 0
        if read < SMALLEST_CONTEXT or not isinstance(request.messages[0]["content"], str):
            return
        sizes = (read, read + request.max_tokens)
        is_round = any((size + 8) % 512 <= 16 or not size % 1000 for size in sizes)
        most_tokens = len(request.text.encode(errors="replace")) / 3.5
        may_be_full = max(1000, self._most_tokens_read) <= read < most_tokens
        if read < request.words or (is_round and may_be_full):
            first, *rest = request.messages
            longer = [first | {"content": PADDING + first["content"]}, *rest]
            try:
                padded = await self._ask(replace(request, messages=longer, schema=None))
            except RowError:
                return  # This server refuses what it cannot read.
            if abs((padded.prompt_tokens or 0) - read) < 50:
                raise shortened_error(request, reply)
        self._most_tokens_read = max(self._most_tokens_read, read)


def _server_error(probe: Request, replica: Replica, failure: Failure) -> A3EError:
    error = refused_error(replica, failure)
    if failure.status in (400, 422) and type(error) is A3EError:
        if probe.candidates:
            return A3EError(f"{error} It must give token probabilities, as vLLM and llama.cpp do.")
        if probe.extra_body:
            return A3EError(f"{error} Check --extra-body.")
    return error
