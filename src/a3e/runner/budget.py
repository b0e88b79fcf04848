"""What depends on other rows in synthesis: near-duplicates, the count and the token budget.

Rows finish in any order, but are recorded in the order of the plan. Each label takes the shortest
run of its rows that fills its share of the count, so timing, concurrency and kills change nothing.
"""

import asyncio
import json
import sys
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, field
from itertools import islice

from a3e.errors import A3EError
from a3e.jsontext import digest, to_json
from a3e.schema import Item
from a3e.stimuli.duplicates import NearDuplicates
from a3e.store.jobs import Cache, Result
from a3e.store.runs import Row, Run


@dataclass(frozen=True)
class Limits:
    labels: int
    """How many there are. The plan's rows take them in turn."""
    rounds: int
    count: int | None = None
    tokens: int | None = None

    def quota(self, label: int) -> int:
        """The share of the count for the label with this index. The first get what is left over."""
        return len(range(label, self.count, self.labels)) if self.count else sys.maxsize


@dataclass
class _LabelRows:
    """The rows of one label."""

    rows: Iterator[Row]
    upcoming: int
    """The position of the first that has not been started."""
    missing: int
    """How many more must be accepted."""
    started: deque[tuple[Row, Result | None]] = field(default_factory=deque)
    """Those that are not yet recorded, each with the result that an earlier try left."""
    targets: NearDuplicates = field(default_factory=NearDuplicates)


class Budget:
    """A schedule for the runner, which must tell `note_batch` of each finished batch."""

    def __init__(self, cache: Cache, limits: Limits) -> None:
        self._cache, self._limits = cache, limits

    @property
    def limit_reached(self) -> str | None:
        if not any(label.missing for label in self._labels):
            return "count"
        if self._limits.tokens and self._tokens >= self._limits.tokens:
            return "token budget"
        return None

    async def schedule(self, run: Run, size: int) -> AsyncGenerator[list[Row]]:
        """Hand out only rows that the limits will still need, however those in hand turn out."""
        self._begin(run)
        while True:
            self._record_finished()
            if self.limit_reached:
                return
            started = list(islice(iter(self._start_next, None), size))
            if batch := [row for row, result in started if not (result and result.ok)]:
                self._batches.append([row.position for row in batch])
                self._in_hand.update(self._batches[-1])
                yield batch
            elif started:
                continue  # These were done before a resume.
            elif self._batches:
                self._moved.clear()
                await self._moved.wait()
            else:
                return  # The rows have run out, or the rest depend on rows that wait for a batch.

    def note_batch(self, *_: object) -> None:
        if self._batches:
            self._in_hand.difference_update(self._batches.popleft())
        self._moved.set()

    def set_aside_unneeded(self) -> int:
        """Leave the rows past the limits out of the run. Returns how many of them were done."""
        firsts = (
            each.started[0][0].position if each.started else each.upcoming for each in self._labels
        )
        return sum(self._run.set_aside(first=first, step=len(self._labels)) for first in firsts)

    def _begin(self, run: Run) -> None:
        self._run, self._last, step = run, run.count_rows(), self._limits.labels
        self._labels = [
            _LabelRows(islice(run.rows(), at, None, step), at + 1, self._limits.quota(at))
            for at in range(step)
        ]
        self._position = self._tokens = self._max_round_tokens = 0
        self._batches: deque[list[int]] = deque()
        self._in_hand: set[int] = set()
        self._moved = asyncio.Event()

    def _start_next(self) -> tuple[Row, Result | None] | None:
        short = [label for label in self._labels if len(label.started) < label.missing]
        label = min(short, key=lambda each: each.upcoming, default=None)
        if not label or label.upcoming > min(self._last, self._position + self._affordable()):
            return None
        row = next(label.rows)
        label.upcoming += len(self._labels)
        label.started.append((row, self._result_of(row)))
        return label.started[-1]

    def _affordable(self) -> int:
        if not self._limits.tokens:
            return self._last
        max_row_tokens = self._max_round_tokens * self._limits.rounds
        rows = (self._limits.tokens - self._tokens) // max_row_tokens if max_row_tokens else 1
        # The estimate is poor at first, so the rows in hand at most double those behind it.
        return max(1, min(rows, self._position))

    def _result_of(self, row: Row) -> Result | None:
        found = self._run.results(after=row.position - 1, through=row.position)
        return next((result for _, result in found), None)

    def _record_finished(self) -> None:
        while self._position < self._last and not self.limit_reached:
            label = self._labels[self._position % len(self._labels)]
            if label.missing:
                if not label.started or self._position + 1 in self._in_hand:
                    return
                row, earlier = label.started[0]
                result = self._result_of(row)
                if not result or (not result.ok and result == earlier):
                    return  # It waits for a batch file.
                label.started.popleft()
                self._record(label, row, result)
            self._position += 1

    def _record(self, label: _LabelRows, row: Row, stored: Result) -> None:
        if self._limits.tokens and "unmetered_calls" in json.loads(stored.usage):
            raise A3EError(
                "--token-budget cannot be kept, because a model does not report its tokens. "
                "Limit the run with --count instead."
            )
        result = self._deduplicated(label.targets, row, stored)
        label.missing -= result["outcome"] == "accepted"
        self._tokens += result["tokens"]
        costs = (attempt["tokens"] for attempt in result["attempts"])
        self._max_round_tokens = max(self._max_round_tokens, *costs)

    def _deduplicated(self, targets: NearDuplicates, row: Row, result_row: Result) -> Item:
        """Decided anew on every resume, since an earlier row that had failed may now be in."""
        stored = result_row.fields
        last = stored["attempts"][-1]
        if last["outcome"] != "accepted":
            return stored
        result = stored | {"outcome": "accepted", "outcome_reason": last["reason"]}
        if earlier := targets.find_or_add(row.fields["id"], stored["target"]):
            result |= {"outcome": "duplicate", "outcome_reason": f"nearly the same as {earlier}"}
        if result != stored:
            # Under a key of its own: another run with the same row may have no such neighbour.
            key = digest("booked", self._run.id, row.position)
            added = self._cache.add_results({key: result_row._replace(body=to_json(result))})
            self._run.save_results([(row, added[key])])
        return result
