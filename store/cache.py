"""Raw replies and finished results, each found by a hash of all that produced it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .database import Database

_RETIRED = -1


class Result(NamedTuple):
    """What a graph gave for one row."""

    ok: bool
    body: str
    """The result as JSON."""
    usage: str = "{}"
    """The calls and tokens that it took, as JSON."""
    id: int | None = None
    reply_keys: Sequence[str] = ()

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.body))


@dataclass(frozen=True)
class Cache:
    database: Database
    job: int = 0
    """The newest job's number, with which what is added gets stamped."""
    oldest: int = 0
    """Nothing with an earlier stamp is served, because `--fresh` has retired it."""

    def reply(self, key: str) -> str | None:
        found = self.database.query(
            "SELECT body FROM replies WHERE key = ? AND job >= ? ORDER BY id DESC LIMIT 1",
            (key, self.oldest),
        )
        return found[0][0] if found else None

    def add_reply(self, key: str, body: str) -> None:
        self.database.execute(
            "INSERT INTO replies (key, job, body) VALUES (?, ?, ?)", (key, self.job, body)
        )

    def retire_replies(self, keys: Iterable[str]) -> None:
        """Keep these replies for `show`, but never serve them again."""
        self.database.execute_many(
            "UPDATE replies SET job = ? WHERE key = ?", ((_RETIRED, key) for key in keys)
        )

    def results(self, keys: Iterable[str]) -> dict[str, Result]:
        """The latest good result for each key that has one. Failures are never reused."""
        found = self.database.query(
            "SELECT key, body, usage, id FROM results"
            " WHERE key IN (SELECT value FROM json_each(?)) AND job >= ? AND ok ORDER BY id",
            (json.dumps(list(keys)), self.oldest),
        )
        return {key: Result(True, *rest) for key, *rest in found}

    def add_results(self, results: Mapping[str, Result]) -> dict[str, Result]:
        """Store them all or none, and return them with their ids."""
        insert = "INSERT INTO results (key, job, ok, body, usage, replies) VALUES (?,?,?,?,?,?)"
        stored = {}
        with self.database.transaction() as connection:
            # A key may get other replies later, so the last id tells which were this row's.
            (last,) = connection.execute("SELECT max(id) FROM replies").fetchone()
            for key, result in results.items():
                replies = json.dumps([last, *result.reply_keys]) if result.reply_keys else None
                cursor = connection.execute(insert, (key, self.job, *result[:3], replies))
                stored[key] = result._replace(id=cursor.lastrowid)
        return stored

    def replies_behind(self, result: Result) -> list[dict[str, Any]]:
        """The raw replies that a stored result was made from, unreadable ones included."""
        ((listed,),) = self.database.query("SELECT replies FROM results WHERE id = ?", (result.id,))
        last, *keys = json.loads(listed or "[0]")
        select = "SELECT body FROM replies WHERE key = ? AND id <= ? ORDER BY id DESC LIMIT 1"
        return [
            json.loads(body) for key in keys for (body,) in self.database.query(select, (key, last))
        ]
