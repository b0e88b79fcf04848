"""A run is one task over one source: its rows, their results, and the record that a paper cites."""

from __future__ import annotations

import json
import shlex
import time
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from a3e.errors import A3EError, PausedError
from a3e.jsontext import printable, to_json
from a3e.settings import DEFAULT_DATABASE

from .database import Database
from .jobs import Job, Result
from .locks import exclusive

_COLUMNS = (
    "id, job, key, name, kind, method, model, state, started, seconds,"
    " input, read, schema, output, field, record, rerun"
)
_JSON_COLUMNS = ("record", "rerun")
_STATES = {1: "ok", 0: "failed", None: "pending", 2: "unneeded"}
_WITH_RESULTS = "FROM rows JOIN results ON results.id = rows.result WHERE run = ?"
_LAST = 2**62
_PAGE = 256
_FAILURES_SHOWN = 3


class Row(NamedTuple):
    """An input row as a run stores it."""

    position: int
    """From 1."""
    place: str
    """Where it stood in its file, such as `line 7`."""
    error: str | None
    """Why it could not be read."""
    body: str
    """Its fields as JSON."""

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.body))


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """How a run went. `str()` gives the lines that the command prints."""

    run: int | None
    """Its number in the database; None without one."""
    ok: int
    failed: int
    failures: list[str]
    """The causes of the first few failures."""
    usage: dict[str, int]
    """The calls and tokens behind the results, whenever they were spent."""
    calls_made: int | None
    """The calls that were made this time, where that is known."""
    resume_command: str | None

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> Iterator[str]:
        if self.failed:
            yield f"{self.failed:,} failed:"
            yield from (f"  {printable(cause)}" for cause in self.failures)
            if self.resume_command:
                mend = "Mend a faulty row in the input, and repeat the command."
                yield f"{mend} For any other cause, try again: {self.resume_command}"
        if self.usage:
            now = "" if self.calls_made is None else f"; made just now: {self.calls_made:,} calls"
            yield f"Tokens: {_tokens(Counter(self.usage))}{now}."


def _tokens(usage: Counter[str]) -> str:
    calls, unmetered = usage["calls"], usage["unmetered_calls"]
    if unmetered == calls:
        return f"not reported, in {calls:,} calls"
    gap = f" ({unmetered:,} did not report theirs)" if unmetered else ""
    tokens = f"{usage['prompt_tokens']:,} in, {usage['completion_tokens']:,} out"
    return f"{tokens}, in {calls:,} calls{gap}"


@dataclass
class Run:
    database: Database
    calls_made: int = field(default=0, kw_only=True)
    """By this process."""
    renamed: set[str] = field(default_factory=set, kw_only=True)
    """The names under which `lines` kept a field of the input that clashed with the result's."""
    id: int
    job: int
    key: str
    name: str
    kind: str
    method: str | None
    model: str | None
    state: str
    started: str
    seconds: float
    input: str | None
    read: bool
    """Whether all of the input is stored."""
    schema: bytes | None
    """The column types of a Parquet input."""
    output: str | None
    field: str | None
    """The output field that holds the result; without one its fields join the row's own."""
    record: dict[str, Any]
    rerun: dict[str, Any]
    """The command, parameters and folder that `resume` repeats, and the models that it expects."""

    @classmethod
    def of(cls, job: Job, key: str, name: str) -> Run:
        """The job's run with this key, which is added if there is none."""
        with job.database.transaction():
            job.database.execute(
                "INSERT INTO runs (job, key, name, state, started, record, rerun)"
                " SELECT ?1, ?2, ?3, 'new', strftime('%Y-%m-%dT%H:%M:%SZ'), '{}', '{}'"
                " WHERE NOT EXISTS (SELECT 1 FROM runs WHERE job = ?1 AND key = ?2)",
                (job.id, key, name),
            )
            return _select(job.database, "WHERE job = ? AND key = ?", job.id, key)[0]

    @classmethod
    def find(cls, database: Database, number: int | None = None) -> Run:
        """The run with this number, or the one last worked on."""
        clause = "WHERE ?1 IS NULL OR id = ?1 ORDER BY active DESC LIMIT 1"
        if found := _select(database, clause, number and min(number, _LAST)):
            return found[0]
        missing = "no runs" if number is None else f"no run {number}; `a3e runs` lists its runs"
        raise A3EError(f"{database.path} has {missing}.")

    @classmethod
    def all(cls, database: Database) -> list[Run]:
        return _select(database, "ORDER BY id")

    def update(self, **changes: Any) -> None:
        vars(self).update(changes)
        values = [to_json(new) if name in _JSON_COLUMNS else new for name, new in changes.items()]
        assignments = ", ".join(f"{name} = ?" for name in changes)
        self.database.execute(
            f"UPDATE runs SET {assignments}, active = ? WHERE id = ?",
            (*values, time.time(), self.id),
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep the run to this process during the block, and record how the block ends."""
        with ExitStack() as stack:
            try:
                stack.enter_context(exclusive(self.database.path, f"run-{self.id}", seconds=1))
            except TimeoutError:
                raise A3EError(f"Run {self.id} is already going on in another process.") from None
            was_done, started, state = self.state == "done", time.monotonic(), "interrupted"
            self.update(state="running")
            try:
                yield
                state = "done"
            except A3EError as error:
                state = "paused" if isinstance(error, PausedError) else "stopped"
                raise
            finally:
                seconds = 0 if was_done else time.monotonic() - started
                # A database that has just failed must not hide the error that says so.
                with suppress(A3EError):
                    self.update(state=state, seconds=self.seconds + seconds)

    def current_state(self) -> str:
        """The stored state, except that a killed run could not record its end."""
        if self.state == "running":
            with suppress(OSError), exclusive(self.database.path, f"run-{self.id}", seconds=0):
                return "interrupted"
        return self.state

    @property
    def folder(self) -> Path:
        """Where the command was given, which its relative paths start from."""
        return self.database.folder / str(self.rerun.get("folder", ""))

    @property
    def is_finished(self) -> bool:
        return bool(self.read) and not self.count_states()["pending"]

    def command_line(self, *command: str) -> str | None:
        """A command on this run, as a user would type it. None where nothing is stored."""
        if not (path := self.database.path):
            return None
        where = [] if path == DEFAULT_DATABASE.resolve() else ["--db", str(path)]
        return shlex.join(["a3e", *command, str(self.id), *where])

    def count_rows(self) -> int:
        ((last,),) = self.database.query("SELECT max(position) FROM rows WHERE run = ?", (self.id,))
        return int(last or 0)

    def add_rows(self, rows: Iterable[tuple[str, str | None, str]]) -> list[Row]:
        """Append rows, each a place, an error and a body."""
        added = [Row(position, *row) for position, row in enumerate(rows, self.count_rows() + 1)]
        self.database.execute_many(
            "INSERT INTO rows (run, position, place, error, body) VALUES (?, ?, ?, ?, ?)",
            ((self.id, *row) for row in added),
        )
        return added

    def rows(self, *, pending: bool = False, after: int = 0) -> Iterator[Row]:
        """All rows, or those with no result or with a failure that is to be tried again."""
        select = "SELECT position, place, error, body FROM rows WHERE run = ?"
        select += " AND ok IS NOT 1" * pending
        return (Row(*found) for found in self._pages(select, after, _LAST))

    def save_results(self, finished: Iterable[tuple[Row, Result]]) -> None:
        """Tie rows to results that the cache has stored."""
        self.database.execute_many(
            "UPDATE rows SET ok = ?, result = ? WHERE run = ? AND position = ?",
            ((result.ok, result.id, self.id, row.position) for row, result in finished),
        )

    def set_aside(self, *, first: int, step: int) -> int:
        """Leave out every `step`th row from `first`, as not needed. Returns how many were done."""
        where = "WHERE run = ?1 AND position >= ?2 AND (position - ?2) % ?3 = 0"
        which = (self.id, first, step)
        with self.database.transaction():
            ((done,),) = self.database.query(f"SELECT count(result) FROM rows {where}", which)
            self.database.execute(f"UPDATE rows SET ok = 2, result = NULL {where}", which)
        return int(done)

    def results(
        self, *, after: int = 0, through: int = _LAST, failed: bool = False
    ) -> Iterator[tuple[Row, Result]]:
        """The rows that have a result, or only those that failed, in order."""
        select = (
            "SELECT position, place, error, rows.body, results.ok, results.body, usage, id"
            f" {_WITH_RESULTS}{' AND +rows.ok = 0' * failed}"
        )
        for found in self._pages(select, after, through):
            yield Row(*found[:4]), Result(bool(found[4]), *found[5:])

    def lines(self, *, after: int = 0, through: int = _LAST) -> Iterator[str]:
        """The output rows as JSON."""
        results = self.results(after=after, through=through)
        return (self.join(row.body, result.body) for row, result in results)

    def join(self, row: str, result: str) -> str:
        """An input row plus its result. Splicing keeps the row as it was written."""
        if self.field and f'"{self.field}' in row:
            row = self._make_room(row, self.field)
        opening = row[:-1].rstrip()
        closing = f'"{self.field}": {result}}}' if self.field else result[1:]
        return f"{opening}{'' if opening == '{' else ', '}{closing}"

    def count_states(self) -> Counter[str]:
        """How many rows are `ok`, `failed`, `pending` and `unneeded`."""
        select = "SELECT ok, count(*) FROM rows WHERE run = ? GROUP BY ok"
        return Counter({_STATES[ok]: n for ok, n in self.database.query(select, (self.id,))})

    def count_by(self, *fields: str) -> Counter[tuple[Any, ...]]:
        """How many results have each combination of values in these fields."""
        values = ", ".join("json_extract(results.body, ?)" for _ in fields)
        groups = ", ".join(str(number) for number, _ in enumerate(fields, 2))
        found = self.database.query(
            f"SELECT count(*), {values} {_WITH_RESULTS} GROUP BY {groups}",
            (*(f"$.{name}" for name in fields), self.id),
        )
        return Counter({tuple(combination): count for count, *combination in found})

    def usage(self) -> Counter[str]:
        """The calls and tokens behind the results, whenever they were spent."""
        found = self.database.query(
            "SELECT part.key, sum(part.value) FROM results, json_each(usage) AS part"
            " WHERE results.id IN (SELECT result FROM rows WHERE run = ?) GROUP BY part.key",
            (self.id,),
        )
        return Counter(dict(found))

    def summary(self) -> RunSummary:
        states = self.count_states()
        failures = islice(self.results(failed=True), min(states["failed"], _FAILURES_SHOWN))
        return RunSummary(
            run=self.id if self.database.path else None,
            ok=states["ok"],
            failed=states["failed"],
            failures=[_with_place(row, each.fields["error"]) for row, each in failures],
            usage=dict(self.usage()),
            calls_made=self.calls_made,
            resume_command=self.command_line("resume"),
        )

    def _pages(self, select: str, after: int, through: int) -> Iterator[Any]:
        """Read a page at a time, so that no cursor stays open while the caller works."""
        select += f" AND position > ? AND position <= ? ORDER BY position LIMIT {_PAGE}"
        while page := self.database.query(select, (self.id, after, through)):
            yield from page
            after = page[-1][0]

    def _make_room(self, row: str, key: str) -> str:
        fields: dict[str, Any] = json.loads(row)
        # A table holds the result as the columns `<key>.<field>`.
        taken = {name.partition(".")[0] for name in fields}
        if key not in taken:
            return row
        prefix = free_name(key, taken).removesuffix(key)
        self.renamed.add(prefix + key)
        return to_json(
            {prefix * (name.partition(".")[0] == key) + name: v for name, v in fields.items()}
        )


def _with_place(row: Row, error: str) -> str:
    return error if error.startswith(row.place) else f"{row.place}: {error}"


def free_name(name: str, taken: Container[str]) -> str:
    """The name under which an input's own field is kept, where a result needs its name."""
    while name in taken:
        name = f"input_{name}"
    return name


def _select(database: Database, clause: str, *parameters: object) -> list[Run]:
    found = database.query(f"SELECT {_COLUMNS} FROM runs {clause}", parameters)
    return [
        Run(database, *values, record=json.loads(record), rerun=json.loads(rerun))  # type: ignore[misc]
        for *values, record, rerun in found
    ]
