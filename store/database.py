"""Opening the database, and refusing one that is not safe to use."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from a3e.errors import A3EError, PausedError

from .files import exclusive
from .hosts import on_one_host
from .migrations import APPLICATION_ID, FORMAT_VERSION, migrate

BUSY_SECONDS = 120


class Database(sqlite3.Connection):
    """A connection that commits each statement as it runs, except inside `transaction`."""

    path: Path

    @contextmanager
    def transaction(self) -> Iterator[None]:
        # Taking the write lock first lets SQLite wait for another command instead of failing.
        self.execute("BEGIN IMMEDIATE")
        with self:
            yield

    def sidecar(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}-{suffix}")


@contextmanager
def open_database(path: Path, *, create: bool = True) -> Iterator[Database]:
    if not create and not path.exists():
        raise A3EError(f"There is no database at {path}. Name the right one with --db.")
    real = path.resolve()
    is_archived = not create and not os.access(real.parent, os.W_OK)
    with (
        on_one_host(real),
        explaining_errors(path),
        closing(_connect(real, is_archived)) as database,
    ):
        _prepare(database)
        yield database


@contextmanager
def explaining_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise _explained(error, path) from error


def _connect(path: Path, is_archived: bool) -> Database:
    # In a read-only folder SQLite cannot make its log, so it is told that a closed file needs none.
    is_closed = is_archived and not Path(f"{path}-wal").exists()
    address = f"{path.as_uri()}?immutable={int(is_closed)}"
    database = sqlite3.connect(
        address, BUSY_SECONDS, isolation_level=None, factory=Database, uri=True
    )
    database.path = path
    return database


def _prepare(database: Database) -> None:
    if _format_version(database) < FORMAT_VERSION:
        with exclusive(database.sidecar("migration.lock")):
            migrate(database)
    # In WAL mode this survives a kill of the process; only a power cut can undo the last writes.
    database.execute("PRAGMA synchronous = NORMAL")


def _format_version(database: Database) -> int:
    owner, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if owner != APPLICATION_ID and (owner or tables):
        raise A3EError(f"{database.path} is another program's database. Name another with --db.")
    if version > FORMAT_VERSION:
        raise A3EError(
            f"{database.path} was written by a newer a3e (format {version}; this one reads up to "
            f"{FORMAT_VERSION}). Upgrade a3e, or name another database with --db."
        )
    return int(version)


def _explained(error: sqlite3.DatabaseError, path: Path | None) -> A3EError:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return PausedError(f"Cannot write to {path} ({error}). Is the disk full?")
        case sqlite3.SQLITE_BUSY:
            return PausedError(f"Another program has kept {path} locked for {BUSY_SECONDS} s.")
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return A3EError(
                f"{path} is damaged or is not a database ({error}). Name another with --db; "
                "the sqlite3 shell's .recover command can salvage a damaged one."
            )
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY:
            return A3EError(
                f"Cannot write the database {path} ({error}). "
                "Use --db to name a file in a folder that exists and can be written."
            )
    return A3EError(f"The database {path} failed: {error}")
