"""Running a command as a job: its database, its models, its signals and its exit status."""

from __future__ import annotations

import gc
import json
import os
import re
import shlex
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, NoReturn

import click

from a3e import graphs, store
from a3e.errors import A3EError, PausedError
from a3e.jsontext import digest, to_json
from a3e.settings import DEFAULT_DATABASE, Settings

TRANSIENT = frozenset(
    (
        "base_urls",
        "annotator_base_urls",
        "concurrency",
        "timeout",
        "patience",
        "db",
        "fresh",
        "batch_out",
        "batch_in",
    )
)
"""Parameters that may change while a command stays the same job."""
_SECRET_IN_ADDRESS = re.compile(r'://[^"]*[@?]')


def run_job(settings: Settings, work: Callable[[graphs.Workspace], Awaitable[int]]) -> NoReturn:
    """Run `work`, which returns the exit status. `resume` repeats the command that calls this."""
    _run_until_signalled(_as_job(click.get_current_context(), settings, work))


def command_line(context: click.Context, database: Path, *words: object) -> str:
    """Another a3e command on the same database, as this user would type it."""
    program = context.find_root().info_name or "a3e"
    launcher = ["python", program] if program.endswith(".py") else program.split()
    where = [] if database.resolve() == DEFAULT_DATABASE.resolve() else ["--db", database]
    return shlex.join(map(str, [*launcher, *words, *where]))


def lasting(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: parameters[name] for name in sorted(parameters.keys() - TRANSIENT)}


async def _as_job(
    context: click.Context, settings: Settings, work: Callable[[graphs.Workspace], Awaitable[int]]
) -> int:
    path = settings.db or DEFAULT_DATABASE
    rerun = _rerun(context, path.resolve().parent)
    if not path.exists():
        _load_sqlite_utils_without_pandas()
    with store.open_database(path) as database:
        number = context.meta.get("resuming")
        resuming = store.find_run(database, number) if number else None
        job = (
            store.load_job(database, resuming.job)
            if resuming
            else _start(database, rerun, settings.fresh)
        )
        workspace = graphs.Workspace(store.Cache(database, job), rerun, resuming)
        try:
            status = await work(workspace)
        except A3EError as error:
            if not isinstance(error, PausedError):
                store.note_waiting(database, job, None)
            raise
        finally:
            await workspace.close()
        store.finish_job(database, job)
        return status


def _start(database: store.Database, rerun: dict[str, Any], fresh: bool) -> store.Job:
    parameters = rerun["parameters"]
    key = digest(rerun["command"], rerun["folder"], lasting(parameters))
    job = store.start_job(database, key, fresh=fresh)
    # Stdin cannot be read again, and an address with a secret is about to be refused.
    if parameters.get("file") != "-" and not _SECRET_IN_ADDRESS.search(to_json(parameters)):
        store.note_waiting(database, job, rerun)
    return job


def _load_sqlite_utils_without_pandas() -> None:
    """It loads pandas wherever that is installed, at a cost of 90 MB, to learn one column type."""
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            import sqlite_utils  # noqa: F401
        finally:
            del sys.modules["pandas"]


def _rerun(context: click.Context, database_folder: Path) -> dict[str, Any]:
    command: list[str] = []
    inner = context
    while inner.parent:
        command.insert(0, str(inner.info_name))
        inner = inner.parent
    parameters = json.loads(to_json(context.params))
    # A folder that holds its database can be moved or copied, and its runs go on there.
    here = Path.cwd()
    folder = (
        os.path.relpath(here, database_folder) if database_folder.is_relative_to(here) else here
    )
    return {"command": command, "parameters": parameters, "folder": str(folder)}


def _run_until_signalled(work: Coroutine[Any, Any, int]) -> NoReturn:
    import asyncio  # `--help` loads this module, and has no time for asyncio.

    # Young objects are many and need few scans. But LangGraph leaves each finished batch in a
    # cycle, so the old ones must be scanned often for memory to stay flat.
    gc.set_threshold(10_000, 1, 1)
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)
        loop.call_soon_threadsafe(task.cancel)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    try:
        status = loop.run_until_complete(task)
    except asyncio.CancelledError:
        if received == [signal.SIGTERM]:
            raise PausedError("the process was asked to stop.") from None
        raise KeyboardInterrupt from None
    gc.freeze()  # Spares the interpreter a last scan of all that the libraries loaded.
    sys.exit(status)
