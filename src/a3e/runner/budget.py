"""What depends on other rows: near-duplicates, the count and the token budget.

Rows finish in any order, but are recorded in the order of the plan. The data set is the shortest
run of rows from the first that reaches a limit, so timing, concurrency and kills cannot change it.
"""

import asyncio
import json
import sys
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from itertools import islice

from a3e.errors import A3EError
from a3e.jsontext import digest, to_json
from a3e.schema import Item
from a3e.stimuli.duplicates import NearDuplicates
from a3e.store.cache import Cache, Result
from a3e.store.runs import Row, Run


@dataclass(frozen=True)
class Limits:
    rounds: int
    count: int | None = None
    tokens: int | None = None


class Budget:
    def __init__(self, cache: Cache, limits: Limits) -> None:
        self.position = self.accepted = self.tokens = 0
        self._cache, self._limits = cache, limits
        self._targets = NearDuplicates()
        self._max_round_tokens = 0
        self._moved = asyncio.Event()

    @property
    def limit_reached(self) -> str | None:
        if self._limits.count and self.accepted >= self._limits.count:
            return "count"
        if self._limits.tokens and self.tokens >= self._limits.tokens:
            return "token budget"
        return None

    def record(self, run: Run, through: int) -> None:
        """Take in the rows up to this position, which all have their results."""
        for row, result in run.results(after=self.position, through=through):
            if self.limit_reached:
                break
            self._record(run, row, result)
        self._moved.set()

    async def schedule(self, run: Run, size: int) -> AsyncGenerator[list[Row]]:
        """Hand out only rows that the limits will still need, however those in hand turn out."""
        started = 0
        while rows := list(islice(run.rows(pending=True, after=started), size)):
            if self.position >= started:
                self.record(run, rows[0].position - 1)  # These were done before a resume.
            if self.limit_reached:
                return
            if needed := [row for row in rows if row.position <= self.position + self._room()]:
                started = needed[-1].position
                yield needed
            else:
                self._moved.clear()
                await self._moved.wait()

    def _room(self) -> int:
        room = self._limits.count - self.accepted if self._limits.count else sys.maxsize
        if self._limits.tokens:
            max_row_tokens = self._max_round_tokens * self._limits.rounds
            affordable = (
                (self._limits.tokens - self.tokens) // max_row_tokens if max_row_tokens else 1
            )
            # The estimate is poor at first, so the rows in hand at most double those behind it.
            room = min(room, affordable, self.position)
        return max(1, room)

    def _record(self, run: Run, row: Row, stored: Result) -> None:
        if self._limits.tokens and "unmetered_calls" in json.loads(stored.usage):
            raise A3EError(
                "--token-budget cannot be kept, because a model does not report its tokens. "
                "Limit the run with --count instead."
            )
        result = self._deduplicated(run, row, stored)
        self.position = row.position
        self.accepted += result["outcome"] == "accepted"
        self.tokens += result["tokens"]
        costs = (attempt["tokens"] for attempt in result["attempts"])
        self._max_round_tokens = max(self._max_round_tokens, *costs)

    def _deduplicated(self, run: Run, row: Row, result_row: Result) -> Item:
        """Decided anew on every resume, since an earlier row that had failed may now be in."""
        stored = result_row.fields
        last = stored["attempts"][-1]
        if last["outcome"] != "accepted":
            return stored
        result = stored | {"outcome": "accepted", "outcome_reason": last["reason"]}
        if earlier := self._targets.find_or_add(row.fields["id"], stored["target"]):
            result |= {"outcome": "duplicate", "outcome_reason": f"nearly the same as {earlier}"}
        if result != stored:
            # Under a key of its own: another run with the same row may have no such neighbour.
            key = digest("booked", run.id, row.position)
            added = self._cache.add_results({key: result_row._replace(body=to_json(result))})
            run.save_results([(row, added[key])])
        return result
