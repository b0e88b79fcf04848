"""The database connection: shared by threads, safe across a fork, and refused when unusable."""

import os
import socket
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote
from weakref import WeakSet

from a3e.errors import A3EError, PausedError

from .locks import HostMarker, exclusive
from .migrations import APPLICATION_ID, FORMAT_VERSION, migrate

BUSY_SECONDS = 120


class Database:
    """Commits each statement as it runs, except inside `transaction`. No path means in memory."""

    def __init__(self, path: Path | None, *, create: bool = True) -> None:
        if path and not create and not path.exists():
            raise A3EError(f"There is no database at {path}. Name the right one with --db.")
        self.path = path and real_path(path)
        self._may_create = create
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._is_closed = False
        self._marker = HostMarker(self.path, socket.gethostname()) if self.path else None
        if path:
            _ON_DISK.add(self)
        try:
            self._upgrade()
        except BaseException:
            self.close()
            raise

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self.connection() as connection:
            return connection.execute(sql, parameters).fetchall()

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """Run one statement, and return the id of the last row inserted."""
        with self.connection() as connection:
            return connection.execute(sql, parameters).lastrowid or 0

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction() as connection:
            connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.connection() as connection:
            if connection.in_transaction:
                yield connection
                return
            # Taking the write lock first lets SQLite wait for another command instead of failing.
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """The connection, for this thread alone until the block ends. No cursor may outlive it."""
        with self._lock:
            if self._is_closed:
                raise A3EError(f"The database {self.path} was closed.")
            if self._marker and (host := self._marker.displaced_by()):
                raise PausedError(f"{host} has taken over {self.path}.")
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except sqlite3.DatabaseError as error:
                raise _explained(error, self.path) from error

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path.cwd()

    @property
    def is_writable(self) -> bool:
        return all(os.access(each, os.W_OK) for each in (self.folder, self.path or self.folder))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()
        if self._marker:
            self._marker.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _connect(self) -> sqlite3.Connection:
        # In a read-only folder SQLite cannot make its log. A closed file needs none.
        is_archived = not (
            self._may_create or self.is_writable or Path(f"{self.path}-wal").exists()
        )
        name = str(self.path or ":memory:")
        connection = sqlite3.connect(
            f"file:{quote(name)}?immutable=1" if is_archived else name,
            BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=is_archived,
        )
        if is_archived and _format_version(connection, self.path) < FORMAT_VERSION:
            # It cannot be upgraded where it lies. SQLite deletes a nameless copy when it closes.
            original = connection
            connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            original.backup(connection)
            original.close()
            migrate(connection)
        # In WAL mode this survives a kill; only a power cut can undo the last writes.
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection and self._marker and self._marker.displaced_by():
            import ctypes

            # Closing it, even by garbage collection, would write to the other host's database.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
        elif connection:
            connection.close()

    def _upgrade(self) -> None:
        with self.connection() as connection:
            if _format_version(connection, self.path) < FORMAT_VERSION:
                with exclusive(self.path, "migration"):
                    migrate(connection)


def real_path(path: Path) -> Path:
    try:
        return path.resolve()
    except RuntimeError:
        raise A3EError(f"Cannot use {path}: its symbolic links form a loop.") from None


def _format_version(connection: sqlite3.Connection, path: Path | None) -> int:
    owner, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if owner != APPLICATION_ID and (owner or tables):
        raise A3EError(f"{path} is another program's database. Name another with --db.")
    if version > FORMAT_VERSION:
        raise A3EError(
            f"{path} was written by a newer a3e (format {version}; this one reads up to "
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


_ON_DISK: WeakSet[Database] = WeakSet()
_forking: list[Database] = []
_forking_lock = threading.Lock()


def _before_fork() -> None:
    """A child inherits SQLite's belief that it holds file locks, but not the locks.

    The parent would then delete the log while the child writes to it. So no connection crosses
    a fork, and each side connects again at its next statement.
    """
    _forking_lock.acquire()
    _forking[:] = _ON_DISK
    for database in _forking:
        database._lock.acquire()
        database._disconnect()


def _after_fork() -> None:
    while _forking:
        _forking.pop()._lock.release()
    _forking_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
