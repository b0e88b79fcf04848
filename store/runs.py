"""A run is one pipeline over one input, with the record that a paper must cite."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from a3e.errors import A3EError, PausedError
from a3e.jsontext import to_json

from .database import Database
from .files import exclusive
from .jobs import Job, command_folder
from .rows import Rows

_JSON_COLUMNS = ("record", "rerun")


@dataclass
class Run:
    database: Database
    id: int
    job: int
    key: str
    name: str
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
    """The command and parameters that `resume` repeats."""

    @property
    def rows(self) -> Rows:
        return Rows(self.database, self.id)

    def update(self, **changes: Any) -> None:
        vars(self).update(changes)
        values = [to_json(new) if name in _JSON_COLUMNS else new for name, new in changes.items()]
        assignments = ", ".join(f"{name} = ?" for name in changes)
        self.database.execute(
            f"UPDATE runs SET {assignments}, active = ? WHERE id = ?",
            (*values, time.time(), self.id),
        )

    @property
    def folder(self) -> Path:
        return command_folder(self.database, self.rerun)

    def wrote(self, output: Path) -> None:
        path = str(output.resolve())
        self.database.execute("REPLACE INTO outputs (path, run) VALUES (?, ?)", (path, self.id))
        self.update(output=path)

    def current_state(self) -> str:
        """The stored state, except that a killed run could not record its end."""
        if self.state != "running":
            return self.state
        try:
            with exclusive(self._lock, seconds=0):
                return "interrupted"
        except TimeoutError:
            return "running"

    @property
    def _lock(self) -> Path:
        return self.database.sidecar(f"run-{self.id}.lock")


@contextmanager
def open_run(database: Database, job: Job, key: str, name: str) -> Iterator[Run]:
    """Start the job's run with this key, or go on with it, and record how it ends."""
    run = _find_or_add(database, job, key, name)
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive(run._lock, seconds=1))
        except TimeoutError:
            raise A3EError(f"Run {run.id} is already going on in another process.") from None
        was_done, started = run.state == "done", time.monotonic()
        run.update(state="running")
        state = "interrupted"
        try:
            yield run
            state = "done"
        except A3EError as error:
            state = "paused" if isinstance(error, PausedError) else "stopped"
            raise
        finally:
            seconds = 0 if was_done else time.monotonic() - started
            # A database that has just failed must not hide the error that says so.
            with suppress(sqlite3.Error):
                run.update(state=state, seconds=run.seconds + seconds)


def _find_or_add(database: Database, job: Job, key: str, name: str) -> Run:
    with database.transaction():
        database.execute(
            "INSERT INTO runs (job, key, name, state, started, record, rerun)"
            " SELECT ?1, ?2, ?3, 'new', strftime('%Y-%m-%dT%H:%M:%SZ'), '{}', '{}'"
            " WHERE NOT EXISTS (SELECT 1 FROM runs WHERE job = ?1 AND key = ?2)",
            (job.id, key, name),
        )
        return _select(database, "WHERE job = ? AND key = ?", job.id, key)[0]


def is_run_number(word: str) -> bool:
    """A longer number would overflow SQLite's integers."""
    return word.isdecimal() and len(word) < 18


def list_runs(database: Database) -> list[Run]:
    return _select(database, "ORDER BY id")


def find_run(database: Database, number: int | None = None) -> Run:
    """The run with this number, or the one last worked on."""
    found = _select(database, "WHERE ?1 IS NULL OR id = ?1 ORDER BY active DESC LIMIT 1", number)
    if not found:
        missing = "no runs" if number is None else f"no run {number}; `a3e runs` lists its runs"
        raise A3EError(f"{database.path} has {missing}.")
    return found[0]


def last_run_written_to(database: Database, output: Path) -> Run | None:
    found = _select(database, "WHERE id = (SELECT run FROM outputs WHERE path = ?)", str(output))
    return found[0] if found else None


def _select(database: Database, clause: str, *parameters: object) -> list[Run]:
    columns = [column.name for column in fields(Run)[1:]]
    runs = []
    for row in database.execute(f"SELECT {', '.join(columns)} FROM runs {clause}", parameters):
        values = dict(zip(columns, row, strict=True))
        parsed = {name: json.loads(values[name]) for name in _JSON_COLUMNS}
        runs.append(Run(database, **values | parsed))
    return runs
