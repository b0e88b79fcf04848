"""Keeping a database to one host at a time.

SQLite's write-ahead log is indexed in shared memory, which hosts cannot share, and locks on network
file systems are not to be trusted. So every process that has the database open keeps a marker
file beside it, and touches it while it lives.
"""

import logging
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from a3e.errors import A3EError

log = logging.getLogger("a3e")

BEAT_SECONDS = 1.0
DEAD_SECONDS = 30.0
_POLL_SECONDS = 0.1
_PAUSED = 75


@contextmanager
def on_one_host(database: Path) -> Iterator[None]:
    """Refuse a database that another host has open. One whose user has died is taken over."""
    marker, closed = _Marker(database), threading.Event()
    # Marking before looking means that, of two hosts that come at once, one sees the other.
    marker.touch()
    heart = threading.Thread(target=marker.beat_until, args=(closed,), daemon=True)
    heart.start()
    try:
        marker.outlast_others()
        yield
    finally:
        closed.set()
        heart.join()
        _remove(marker.path)


class _Marker:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._host = re.sub(r"[^\w.-]", "_", socket.gethostname())
        self._pattern = re.compile(rf"{re.escape(database.name)}-host-[0-9a-f]{{8}}-(.*)")
        self.path = database.with_name(f"{database.name}-host-{os.urandom(4).hex()}-{self._host}")
        self._is_placed = False

    def touch(self) -> None:
        # Where the folder is missing, full or read-only, SQLite gives the better message.
        with suppress(OSError):
            self.path.touch()
            self._is_placed = True

    def beat_until(self, closed: threading.Event) -> None:
        while not closed.wait(BEAT_SECONDS):
            if self._is_placed and _touched(self.path) is None:
                self._yield_if_displaced()
            self.touch()

    def outlast_others(self) -> None:
        for path, host in self._markers():
            if host != self._host:
                self._wait_for_death(path, host)
            if self._silence_of(path) >= DEAD_SECONDS:
                _remove(path)

    def _wait_for_death(self, path: Path, host: str) -> None:
        first, began, told = _touched(path), time.monotonic(), False
        while (touched := _touched(path)) is not None and self._silence_of(path) < DEAD_SECONDS:
            if touched != first:
                raise A3EError(
                    f"{self._database} is in use on {host}, and SQLite cannot share a file between "
                    "hosts. Run this there, wait for it to end, or use --shard or another --db."
                )
            if (waited := time.monotonic() - began) >= DEAD_SECONDS:
                _remove(path)  # Its time lies in the future.
                return
            if waited > 2 * BEAT_SECONDS and not told:
                log.warning("%s was left open on %s; waiting to be sure.", self._database, host)
                told = True
            time.sleep(_POLL_SECONDS)

    def _silence_of(self, path: Path) -> float:
        """By the file server's clock, which stamps our marker too. Hosts' clocks may disagree."""
        now = _touched(self.path) or time.time()
        return now - (_touched(path) or now)

    def _yield_if_displaced(self) -> None:
        """A process that was suspended can wake to find that it was taken for dead."""
        for path, host in self._markers():
            if host != self._host and self._silence_of(path) < DEAD_SECONDS:
                log.error("Paused: %s has taken over %s.", host, self._database)
                os._exit(_PAUSED)  # Even closing the database would write to it.

    def _markers(self) -> list[tuple[Path, str]]:
        try:
            found = [
                (path, self._pattern.fullmatch(path.name)) for path in self.path.parent.iterdir()
            ]
        except OSError:
            return []
        return [(path, match[1]) for path, match in found if match]


def _touched(path: Path) -> float | None:
    try:
        # NFS refreshes a file's cached times when it is opened, not when they are asked for.
        with path.open("rb") as file:
            return os.fstat(file.fileno()).st_mtime
    except PermissionError:
        return path.stat().st_mtime
    except OSError:
        return None


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
