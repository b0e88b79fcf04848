"""Keeping a file to one process, and a database to one host, at a time."""

import logging
import os
import re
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


@contextmanager
def exclusive(file: Path | None, purpose: str, *, seconds: float = -1) -> Iterator[None]:
    """Hold a lock that dies with its process. A wait beyond `seconds` raises TimeoutError."""
    if file is None:
        yield
        return
    from filelock import FileLock  # Slow to load, and most reading commands take no lock.

    path = file.with_name(f"{file.name}-{purpose}.lock")
    with FileLock(path, timeout=seconds):
        try:
            yield
        finally:
            # filelock leaves the file behind, but notices when its holder has removed it.
            _remove(path)


class HostMarker:
    """A file beside a database, which a process touches for as long as it has the database open.

    SQLite's write-ahead log is indexed in shared memory, which hosts cannot share, and locks on
    network file systems are not to be trusted. So a database with another host's live marker is
    refused, and one whose user has died is taken over.
    """

    def __init__(self, database: Path, host: str) -> None:
        self._database = database
        self._host = re.sub(r"[^\w.-]", "_", host)
        self._pattern = re.compile(rf"{re.escape(database.name)}-host-[0-9a-f]{{8}}-(.*)")
        self.path = database.with_name(f"{database.name}-host-{os.urandom(4).hex()}-{self._host}")
        self._is_placed = False
        self._displaced_by: str | None = None
        self._removed, self._beating = threading.Event(), threading.Lock()
        # Marking before looking means that, of two hosts that come at once, one sees the other.
        self._beat()
        threading.Thread(target=self._keep_beating, daemon=True).start()
        try:
            self._outlast_others()
        except BaseException:
            self.remove()
            raise

    def displaced_by(self) -> str | None:
        """The host that took this process for dead while it was suspended, if one did."""
        if time.time() - self._last_beat > DEAD_SECONDS / 2:
            self._beat()
        return self._displaced_by

    def remove(self) -> None:
        with self._beating:
            self._removed.set()
            _remove(self.path)

    def _keep_beating(self) -> None:
        while not self._removed.wait(BEAT_SECONDS):
            self._beat()

    def _beat(self) -> None:
        with self._beating:
            if self._is_placed and not self._displaced_by and _touched(self.path) is None:
                self._displaced_by = next(self._other_live_hosts(), None)
            if not (self._displaced_by or self._removed.is_set()):
                # Where the folder is missing, full or read-only, SQLite gives the better message.
                with suppress(OSError):
                    self.path.touch()
                    self._is_placed = True
            self._last_beat = time.time()

    def _other_live_hosts(self) -> Iterator[str]:
        for path, host in self._markers():
            if host != self._host and self._silence_of(path) < DEAD_SECONDS:
                yield host

    def _outlast_others(self) -> None:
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
