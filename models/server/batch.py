"""A chat model with no server: requests go out in OpenAI's batch format, and results come back.

A request's `custom_id` is its key in the reply store, so a result needs nothing else to be filed.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from a3e.errors import A3EError, RowError
from a3e.jsontext import digest, to_json
from a3e.stimuli import Columns, Record, read_records
from a3e.store.cache import Cache

from ..chat import ChatModel, Reply, Request, read_completion
from ..model import ATTEMPTS, meter, reply_key
from .client import Dialect

_RESULT_COLUMNS = Columns(
    (("custom_id", "response"), ("custom_id", "error")),
    "--batch-in takes the results of a batch, not its requests.",
)
_ERROR_CHARACTERS = 300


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
    def __init__(self, cache: Cache) -> None:
        self.cache = BatchCache(cache.database, cache.job, cache.oldest)
        self.waiting: dict[str, set[str]] = {}
        """The keys of the unanswered requests, by model."""
        self._file: IO[bytes] | None = None

    def chat(self, settings: Any) -> ChatModel:
        return BatchChat(settings.model, self)

    def begin(self, file: Any) -> None:
        self.waiting, self._file = {}, file and file(1)

    def note(self, key: str, body: dict[str, Any]) -> None:
        keys = self.waiting.setdefault(body["model"], set())
        # Providers take one model a file, so any others wait for a later round.
        if self._file and key not in keys and body["model"] == next(iter(self.waiting)):
            line = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}
            self._file.write(f"{to_json(line)}\n".encode())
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
        body = response.get("body") if isinstance(response, dict) else None
        try:
            reply = read_completion(body)
        except ValueError:
            self._add_error(key, record.fields.get("id"), record.fields.get("error") or response)
            return "errors"
        self.cache.add_reply(key, to_json(vars(reply)))
        return "new replies"

    def _add_error(self, key: str, line_id: object, error: object) -> None:
        errors = self.cache.notes(_errors_key(key))
        # Taking the same file in twice must not use up a request's tries.
        if line_id is None or line_id not in (known for known, _ in errors):
            self.cache.add_reply(_errors_key(key), to_json([*errors, (line_id, _cause(error))]))


class BatchChat(ChatModel):
    def __init__(self, name: str, batch: BatchRound) -> None:
        self.name = name.removeprefix("openai:")
        self.identity = {"name": self.name}
        self._batch = batch
        self._refusals_key = digest(self.identity, "refused fields")
        self._dialect = Dialect(self.name, set(batch.cache.notes(self._refusals_key)))

    async def complete(self, request: Request) -> Reply:
        """Reached only when the store has no reply."""
        key, cache = reply_key(self.identity, request), self._batch.cache
        causes = [cause for _, cause in cache.notes(_errors_key(key))]
        if len(causes) >= ATTEMPTS:
            cache.retire_replies([_errors_key(key)])
            raise RowError(f"{len(causes)} batches gave an error; the last: {causes[-1]}")
        if causes and self._dialect.learn_from_refusal(self._dialect.body(request), causes[-1]):
            cache.add_reply(self._refusals_key, to_json(sorted(self._dialect.refused)))
        self._batch.note(key, self._dialect.body(request))
        if (usage := meter.get()) is not None:
            usage["waiting"] += 1
        raise RowError("its request is waiting for a batch")

    async def close(self) -> None:
        """Nothing is open."""


def _errors_key(key: str) -> str:
    return digest(key, "batch errors")


def _cause(error: object) -> str:
    """OpenAI and vLLM nest the message at different depths."""
    for name in ("body", "error", "message"):
        if isinstance(error, dict):
            error = error.get(name) or error
    return str(error or "it had neither a reply nor an error")[:_ERROR_CHARACTERS]
