"""A chat model with no server: requests go out in OpenAI's batch format, and results come back.

A request's `custom_id` is its key in the reply store, so a result needs nothing else to be filed.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from a3e.errors import A3EError, RowError
from a3e.jsontext import digest, to_json
from a3e.settings import Settings
from a3e.stimuli.reading import read_records
from a3e.stimuli.records import Columns, Record
from a3e.store.jobs import Cache

from ..chat import ChatModel, Reply, Request
from ..model import ATTEMPTS, meter, reply_key
from .dialect import LIMITS, PREFILL, SCHEMA, Dialect, with_room
from .errors import Failure, read_response

_RESULT_COLUMNS = Columns(
    (("custom_id", "response"), ("custom_id", "error")),
    "--batch-in takes the results of a batch, not its requests.",
)
MOST_REQUESTS, MOST_BYTES = 50_000, 200_000_000
"""OpenAI's limits on one file."""
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-\d|o\d)")
_REASONING_MODEL = re.compile(r"(ft:)?(gpt-[5-9](?!.*chat)|o\d)")
_THINKING_CAN_STOP = re.compile(r"gpt-(5\.|[6-9])")
_FIELD = r"max_tokens|temperature|seed|chat_template_kwargs|reasoning_effort|response_format"
_UNSUPPORTED = re.compile(
    rf"(?:Unsupported (?:value|parameter)|Unrecognized request argument supplied|Unknown parameter"
    rf"|Invalid parameter): '?({_FIELD})|'({_FIELD})' is not supported"
)


@dataclass(frozen=True)
class BatchCache(Cache):
    """Goes on serving replies that used up a step's attempts, so that the rounds come to an end."""

    used_up: set[str] = field(default_factory=set)

    def retire_replies(self, keys: Iterable[str]) -> None:
        self.used_up.update(keys)

    def forget_failures(self) -> None:
        super().retire_replies(self.used_up)

    def notes(self, key: str) -> list[Any]:
        return list(json.loads(self.reply(key) or "[]"))


class BatchRound:
    """Takes in the results of earlier rounds, and writes the requests that still lack a reply."""

    def __init__(self, cache: Cache) -> None:
        self.cache = BatchCache(cache.database, cache.job, cache.oldest)
        self.begin(None)

    def chat(self, settings: Settings) -> ChatModel:
        """The model that the settings name, answering from this round."""
        return BatchChat(settings, self)

    def begin(self, open_part: Callable[[int], IO[bytes]] | None) -> None:
        """Start writing. `open_part` gives the file of each number from 1; its caller closes it."""
        self.waiting: dict[str, set[str]] = {}
        """The keys of the unanswered requests, by model."""
        self.parts = 0
        self._open_part = open_part
        self._requests_left = self._bytes_left = 0

    def note(self, key: str, body: dict[str, Any]) -> None:
        """Write a request, unless it is written already."""
        keys = self.waiting.setdefault(body["model"], set())
        # Providers take one model a file, so any others wait for a later round.
        if self._open_part and key not in keys and body["model"] == next(iter(self.waiting)):
            line = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}
            data = f"{to_json(line)}\n".encode()
            if not self._requests_left or len(data) > self._bytes_left:
                self.parts += 1
                self._file = self._open_part(self.parts)
                self._requests_left, self._bytes_left = MOST_REQUESTS, MOST_BYTES
            self._file.write(data)
            self._requests_left -= 1
            self._bytes_left -= len(data)
        keys.add(key)

    def take_in(self, path: Path) -> Counter[str]:
        """Store a file of results, and count what its lines were."""
        if path.is_file() and not path.stat().st_size:
            return Counter(errors=0)  # The error file of a batch that went well.
        with self.cache.database.transaction():
            counts = Counter(map(self._take, read_records(path, _RESULT_COLUMNS)))
        if counts.keys() == {"unusable"}:
            raise A3EError(f"No line of {path} answers a request that --batch-out wrote.")
        return counts

    def _take(self, record: Record) -> str:
        key, response = str(record.fields.get("custom_id")), record.fields.get("response")
        if not re.fullmatch("[0-9a-f]{32}", key):
            return "unusable"
        if self.cache.reply(key):
            return "already stored"
        answer = _answer(response if isinstance(response, dict) else {}, record.fields.get("error"))
        if isinstance(answer, Reply):
            self.cache.add_reply(key, to_json(vars(answer)))
            return "new replies"
        # A batch that expired or ran out of credit uses up none of a request's tries.
        if not (answer.is_rate_limit or answer.is_out_of_credit or "batch_" in answer.code):
            self._add_error(key, record.fields.get("id"), answer)
        return "errors"

    def _add_error(self, key: str, line_id: object, failure: Failure) -> None:
        errors = self.cache.notes(_errors_key(key))
        # Taking the same file in twice must not use up a request's tries.
        if line_id is None or line_id not in (known for known, _ in errors):
            self.cache.add_reply(_errors_key(key), to_json([*errors, (line_id, failure.message)]))


class BatchChat(ChatModel):
    """A batch cannot be probed, so what OpenAI's models refuse is known by their names."""

    def __init__(self, settings: Settings, batch: BatchRound) -> None:
        self.name = str(settings.model).removeprefix("openai:").removeprefix("azure:")
        self.identity = {"name": self.name}
        self._batch = batch
        self._may_grow = settings.max_tokens is None
        self._refusals_key = digest(self.identity, "refused fields")
        refused = [*batch.cache.notes(self._refusals_key), *_known_refusals(self.name)]
        self._dialect = Dialect(self.name).without(*refused)

    async def complete(self, request: Request) -> Reply:
        """Reached only when the store has no reply."""
        key, cache = reply_key(self.identity, request), self._batch.cache
        causes = [cause for _, cause in cache.notes(_errors_key(key))]
        if len(causes) >= ATTEMPTS:
            cache.retire_replies([_errors_key(key)])
            raise RowError(f"{len(causes)} batches gave an error; the last: {causes[-1]}")
        left_out = [name for cause in causes for name in self._learn_from(cause)]
        # A round may take a day, so a second attempt gets room in case the model was thinking.
        thinks = request.thinking or request.attempt or _REASONING_MODEL.match(self.name)
        request = with_room(request) if thinks and self._may_grow else request
        self._batch.note(key, self._dialect.without(*left_out).body(request))
        if (usage := meter.get()) is not None:
            usage["waiting"] += 1
        raise RowError("its request is waiting for a batch")

    def _learn_from(self, cause: str) -> tuple[str, ...]:
        """Return the fields that this request alone goes without."""
        # Only the start of a message is sure to be the server's own words.
        if not (named := _UNSUPPORTED.match(cause)):
            return LIMITS if Failure(400, cause).is_about_room else (SCHEMA,)
        if (name := named[1] or named[2]) not in self._dialect.refused:
            self._dialect = self._dialect.without(name)
            self._batch.cache.add_reply(self._refusals_key, to_json(sorted(self._dialect.refused)))
        return ()


def _known_refusals(model: str) -> list[str]:
    if not _OPENAI_MODEL.match(model):
        return []
    refused = [PREFILL, "chat_template_kwargs"]
    refused += [] if _THINKING_CAN_STOP.match(model) else ["reasoning_effort"]
    return refused + (["max_tokens", "temperature"] if _REASONING_MODEL.match(model) else [])


def _answer(response: dict[str, Any], error: object) -> Reply | Failure:
    status = response.get("status_code")
    if isinstance(error, dict):
        error = error.get("error") or error  # vLLM nests it once more than OpenAI.
    body = {"error": error} if error else response.get("body")
    return read_response(status if isinstance(status, int) else 200, body)


def _errors_key(key: str) -> str:
    return digest(key, "batch errors")
