"""A database belongs to one host at a time. Another host is a process with another host name."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import a3e

from a3e.store import locks
from a3e.store.database import Database

DATABASE = Path("a3e.db")
HOLDER = """
import pathlib, socket, sys
from a3e.store import locks
from a3e.store.database import Database
locks.DEAD_SECONDS = 1.5
socket.gethostname = lambda: sys.argv[1]
with Database(pathlib.Path("a3e.db")) as database:
    database.execute("INSERT INTO jobs (key) VALUES ('from afar')")
    print("open", flush=True)
    if sys.stdin.read():
        database.execute("INSERT INTO jobs (key) VALUES ('too late')")
"""


@contextmanager
def open_on(host):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLDER, host], text=True, **pipes) as process:
        assert process.stdout.readline() == "open\n"
        yield process


def markers():
    return list(Path().glob("a3e.db-host-*"))


def test_a_database_in_use_elsewhere_is_refused_before_sqlite_opens_it(monkeypatch):
    with open_on("node-7"):
        assert "is in use on node-7" in a3e("runs", status=2).stderr
        Path("link.db").symlink_to(DATABASE)
        monkeypatch.setattr("sqlite3.connect", lambda *_, **__: pytest.fail("SQLite opened it"))
        with pytest.raises(locks.A3EError, match="node-7"), Database(Path("link.db")):
            pass
        assert len(markers()) == 1
    assert markers() == []
    a3e("runs")


def test_processes_of_one_host_share_it():
    with open_on("node-7"), open_on("node-7"):
        assert len(markers()) == 2


@pytest.mark.parametrize("clock_error", [0, 3600])
def test_a_killed_host_is_taken_over_with_its_work(monkeypatch, clock_error):
    monkeypatch.setattr(locks, "DEAD_SECONDS", 1.5)
    with open_on("node-7") as process:
        process.kill()
    [marker] = markers()
    os.utime(marker, (time.time() + clock_error,) * 2)
    began = time.monotonic()
    with Database(DATABASE) as database:
        assert time.monotonic() - began > 1
        assert database.query("SELECT key FROM jobs") == [("from afar",)]
    assert markers() == []


def test_a_suspended_process_that_was_taken_for_dead_stops(monkeypatch):
    monkeypatch.setattr(locks, "DEAD_SECONDS", 1.5)
    with open_on("node-7") as process:
        process.send_signal(signal.SIGSTOP)
        with Database(DATABASE) as database:
            process.send_signal(signal.SIGCONT)
            errors = process.communicate("write")[1]
            assert "PausedError" in errors and "has taken over" in errors
            assert database.query("SELECT key FROM jobs") == [("from afar",)]
