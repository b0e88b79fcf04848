"""A run's input rows, in order, each tied to its result once it has one."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .cache import Outcome
from .database import Database

_LAST = 2**62
_STATES = {1: "ok", 0: "failed", None: "pending", 2: "unneeded"}
_WITH_RESULTS = "FROM rows JOIN results ON results.id = rows.result WHERE run = ?"


class PendingRow(NamedTuple):
    position: int
    place: str
    error: str | None
    body: str


class StoredRow(NamedTuple):
    position: int
    body: str
    outcome: Outcome

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.body))


@dataclass(frozen=True)
class Rows:
    database: Database
    run: int

    def __len__(self) -> int:
        last = self.database.execute("SELECT max(position) FROM rows WHERE run = ?", (self.run,))
        return int(last.fetchone()[0] or 0)

    def add(self, rows: Iterable[tuple[str, str | None, str]]) -> list[PendingRow]:
        """Append rows, each a place, an error and a body. Positions count from 1."""
        added = [PendingRow(position, *row) for position, row in enumerate(rows, len(self) + 1)]
        with self.database.transaction():
            self.database.executemany(
                "INSERT INTO rows (run, position, place, error, body) VALUES (?, ?, ?, ?, ?)",
                ((self.run, *row) for row in added),
            )
        return added

    def pending(self, *, after: int, limit: int) -> list[PendingRow]:
        """Rows with no result, or with a failure that is to be tried again."""
        found = self.database.execute(
            "SELECT position, place, error, body FROM rows"
            " WHERE run = ? AND position > ? AND ok IS NOT 1 ORDER BY position LIMIT ?",
            (self.run, after, limit),
        )
        return [PendingRow(*row) for row in found]

    def settle(self, rows: Sequence[PendingRow | StoredRow], outcomes: Sequence[Outcome]) -> None:
        with self.database.transaction():
            self.database.executemany(
                "UPDATE rows SET ok = ?, result = ? WHERE run = ? AND position = ?",
                (
                    (outcome.ok, outcome.id, self.run, row.position)
                    for row, outcome in zip(rows, outcomes, strict=True)
                ),
            )

    def set_aside(self, *, after: int) -> int:
        """Leave the later rows out of a run that has stopped early. Returns how many were done."""
        later = (self.run, after)
        with self.database.transaction():
            (done,) = self.database.execute(
                "SELECT count(result) FROM rows WHERE run = ? AND position > ?", later
            ).fetchone()
            self.database.execute(
                "UPDATE rows SET ok = 2, result = NULL WHERE run = ? AND position > ?", later
            )
        return int(done)

    def settled(self, *, after: int = 0, through: int = _LAST) -> Iterator[StoredRow]:
        return self._select("position > ? AND position <= ? ORDER BY position", after, through)

    def failures(self, limit: int) -> Iterator[StoredRow]:
        return self._select("rows.ok = 0 ORDER BY position LIMIT ?", limit)

    def _select(self, clause: str, *parameters: int) -> Iterator[StoredRow]:
        found = self.database.execute(
            f"SELECT position, rows.body, results.ok, results.body, usage, id {_WITH_RESULTS}"
            f" AND {clause}",
            (self.run, *parameters),
        )
        for position, body, ok, *outcome in found:
            yield StoredRow(position, body, Outcome(bool(ok), *outcome))

    def count_states(self) -> Counter[str]:
        """How many rows are `ok`, `failed`, `pending` and `unneeded`."""
        found = self.database.execute(
            "SELECT ok, count(*) FROM rows WHERE run = ? GROUP BY ok", (self.run,)
        )
        return Counter({_STATES[ok]: count for ok, count in found})

    def count_by(self, *fields: str) -> Counter[tuple[Any, ...]]:
        """How many results have each combination of values in these fields."""
        values = ", ".join("json_extract(results.body, ?)" for _ in fields)
        paths = [f"$.{field}" for field in fields]
        return Counter(
            self.database.execute(f"SELECT {values} {_WITH_RESULTS}", (*paths, self.run))
        )

    def usage(self) -> Counter[str]:
        """The calls and tokens behind the results, whenever they were spent."""
        found = self.database.execute(
            "SELECT part.key, sum(part.value) FROM results, json_each(usage) AS part"
            " WHERE results.id IN (SELECT result FROM rows WHERE run = ?) GROUP BY part.key",
            (self.run,),
        )
        return Counter(dict(found))
