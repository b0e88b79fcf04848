"""A job is one call of a command, over all its resumptions. It may hold several runs.

Replies and results are stamped with their job, so that `--fresh` can retire those of earlier ones.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from a3e.jsontext import digest, to_json
from a3e.settings import check_addresses

from .database import Database

_RETIRED = -1
_NEVER_STORED = frozenset(("api_key", "resume", "progress"))
_MAY_CHANGE = frozenset(
    {"base_url", "annotator_base_url", "concurrency", "timeout", "patience"}
    | {"db", "fresh", "batch_out", "batch_in", "metadata"}
)
"""Arguments that may change while a call stays the same job."""


@dataclass(frozen=True)
class Call:
    """A library function's arguments as JSON, under the name of the command that repeats it."""

    command: str
    arguments: dict[str, Any]
    is_repeatable: bool = True
    token: str = ""
    """Makes the call a job of its own, which all who hold the token share."""

    @classmethod
    def of(cls, command: str, arguments: Mapping[str, Any]) -> Self:
        """Takes a function's `locals()` on entry. Keys, and rows held in memory, are left out."""
        given = {**arguments, **arguments.get("options", {})}
        names = given.keys() - _NEVER_STORED - {"options", "self"}
        stored = {name: _as_json(given[name]) for name in sorted(names)}
        for name in filter(lambda name: name.endswith("_url"), stored):
            check_addresses(stored[name])
        lost = {name for name in names if stored[name] is None and given[name] is not None}
        return cls(command, stored, is_repeatable=lost <= {"data"})

    def record(self, database: Database) -> dict[str, Any]:
        """What `resume` needs to make the call again."""
        # A folder that holds its database can be moved or copied, and its runs go on there.
        here = Path.cwd()
        is_inside = database.folder.is_relative_to(here)
        return {
            "command": self.command.split() if self.is_repeatable else None,
            "parameters": self.arguments,
            "folder": os.path.relpath(here, database.folder) if is_inside else str(here),
        }

    def key(self, database: Database) -> str:
        lasting = {
            name: value
            for name, value in self.arguments.items()
            if name not in _MAY_CHANGE and value not in (None, [])
        }
        return digest(self.command, self.record(database)["folder"], lasting, self.token)


def _as_json(value: object) -> Any:
    """None for what JSON cannot hold, such as a DataFrame or a chat model, and for rows."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | set | frozenset):
        if not all(isinstance(each, str | os.PathLike | int | float) for each in value):
            return None
        values = list(map(_as_json, value))
        return values if isinstance(value, list | tuple) else sorted(values)
    return json.loads(to_json(value)) if isinstance(value, str | int | float | dict) else None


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
    """Raw replies and finished results, each found by a hash of all that produced it."""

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


@dataclass(frozen=True)
class Job:
    database: Database
    id: int
    key: str
    fresh: bool

    @classmethod
    def start(cls, database: Database, call: Call, *, fresh: bool) -> Self:
        """Go on with the call's last job. `fresh` starts anew, unless it is under way already."""
        key = call.key(database)
        with database.transaction():
            for number, is_under_way in database.query(
                "SELECT id, NOT finished AND id IN (SELECT job FROM fresh_starts)"
                " FROM jobs WHERE key = ? ORDER BY id DESC LIMIT 1",
                (key,),
            ):
                if not fresh or is_under_way or call.token:
                    return cls(database, number, key, fresh)
            insert = "INSERT INTO jobs (key, fresh, finished) VALUES (?, ?, 0)"
            return cls(database, database.execute(insert, (key, fresh)), key, fresh)

    @classmethod
    def load(cls, database: Database, number: int) -> Self:
        ((key, fresh),) = database.query("SELECT key, fresh FROM jobs WHERE id = ?", (number,))
        return cls(database, number, key, bool(fresh))

    def cache(self, models: Iterable[str]) -> Cache:
        """The cache for the models with these keys. A fresh job retires all their older work."""
        oldest = 0
        with self.database.transaction():
            for model in models:
                found = self.database.query(
                    "SELECT job FROM fresh_starts WHERE model = ?", (model,)
                )
                start = found[0][0] if found else 0
                if self.fresh and self.id > start:
                    start = self.id
                    self.database.execute("REPLACE INTO fresh_starts VALUES (?, ?)", (model, start))
                oldest = max(oldest, start)
            ((newest,),) = self.database.query("SELECT max(id) FROM jobs")
        return Cache(self.database, newest, oldest)

    def note_waiting(self, record: dict[str, Any] | None) -> None:
        """Keep the latest call for `resume` while it has no run, as when its model is loading."""
        self.database.execute(
            "UPDATE jobs SET waiting = CASE id WHEN ?1 THEN ?2 END"
            " WHERE id = ?1 OR waiting IS NOT NULL",
            (self.id, record and to_json(record)),
        )

    def finish(self) -> None:
        update = "UPDATE jobs SET finished = 1, waiting = NULL WHERE id = ?"
        self.database.execute(update, (self.id,))


def waiting_call(database: Database) -> dict[str, Any] | None:
    """The record of a call that was stopped before it had a run."""
    found = database.query("SELECT waiting FROM jobs WHERE waiting IS NOT NULL")
    return json.loads(found[0][0]) if found else None
