"""Raw replies and finished results, each found by a hash of all that produced it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .database import Database
from .jobs import Job


class Outcome(NamedTuple):
    """A row's result and the tokens that it took, both as JSON text."""

    ok: bool
    body: str
    usage: str
    id: int | None = None

    @property
    def result(self) -> dict[str, Any]:
        return dict(json.loads(self.body))


@dataclass(frozen=True)
class Cache:
    database: Database
    job: Job

    def reply(self, key: str) -> str | None:
        found = self.database.execute(
            "SELECT body FROM replies WHERE key = ? AND job >= ? ORDER BY id DESC LIMIT 1",
            (key, self.job.oldest_usable),
        ).fetchone()
        return found[0] if found else None

    def add_reply(self, key: str, body: str) -> None:
        self.database.execute(
            "INSERT INTO replies (key, job, body) VALUES (?, ?, ?)", (key, self.job.id, body)
        )

    def retire_replies(self, keys: Iterable[str]) -> None:
        """Keep these replies for inspection, but never serve them again."""
        with self.database.transaction():
            self.database.executemany(
                "UPDATE replies SET key = NULL WHERE key = ?", ((key,) for key in keys)
            )

    def results(self, keys: Iterable[str]) -> dict[str, Outcome]:
        """The latest good result for each key that has one. Failures are never reused."""
        found = self.database.execute(
            "SELECT key, body, usage, id FROM results"
            " WHERE key IN (SELECT value FROM json_each(?)) AND job >= ? AND ok ORDER BY id",
            (json.dumps(list(keys)), self.job.oldest_usable),
        )
        return {key: Outcome(True, *rest) for key, *rest in found}

    def add_results(self, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
        """Store them all or none, and return them with their ids."""
        insert = "INSERT INTO results (key, job, ok, body, usage) VALUES (?, ?, ?, ?, ?)"
        with self.database.transaction():
            return {
                key: outcome._replace(
                    id=self.database.execute(insert, (key, self.job.id, *outcome[:3])).lastrowid
                )
                for key, outcome in outcomes.items()
            }
