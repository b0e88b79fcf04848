"""Carrying a whole input through a pipeline as a stored run that can be resumed."""

import asyncio
import json
import platform
import uuid
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import chain, islice
from pathlib import Path
from typing import Any

from a3e import stimuli
from a3e.errors import A3EError, RowError
from a3e.jsontext import digest
from a3e.schema import Item
from a3e.stimuli import Record
from a3e.store import (
    Checkpointer,
    Outcome,
    PendingRow,
    Run,
    file_digest,
    is_stream,
    note_waiting,
    open_run,
)

from .pipeline import Pipeline
from .runner import Runner
from .streams import in_batches, overlapped
from .workspace import Workspace

_ROWS_A_TRANSACTION = 1000
_BATCHES_READ_AHEAD = 64
_CITED_PACKAGES = ("a3e", "langgraph", "pydantic", "sentencex", "torch", "transformers")


@dataclass(frozen=True)
class Source:
    name: str
    digest: str | None
    """A hash of the content. None means a stream, which can be read only once."""
    records: Iterable[Record]
    prepare: Callable[[dict[str, Any]], Item]
    """Picks from a row's fields all that the graph sees of it, or raises RowError."""
    schema: bytes | None = None
    schedule: Callable[[Run, int], AsyncGenerator[list[PendingRow]]] | None = None
    """Hands out the stored rows in batches of at most a size, where not all may be needed."""

    def item(self, place: str, error: str | None, body: str) -> Item:
        try:
            if error:
                raise RowError(error)
            return self.prepare(json.loads(body))
        except RowError as problem:
            return {"error": f"{place}: {problem}"}


def file_source(
    workspace: Workspace, path: Path, columns: stimuli.Columns, prepare: Callable[[Item], Item]
) -> Source:
    records = stimuli.read_records(path, columns)
    # A resumed run whose file is gone has its rows in the database, as a stream's run has.
    if is_stream(path) or (workspace.resuming and not path.exists()):
        return Source(str(path), None, records, prepare)
    # Reading one row now reports a wrong file before any model is loaded.
    records = chain([next(records)], records)
    return Source(str(path), file_digest(path), records, prepare, stimuli.source_schema(path))


def pair_source(workspace: Workspace, path: Path, columns: stimuli.Columns) -> Source:
    return file_source(
        workspace, path, columns, lambda row: stimuli.pair_in(row, columns)._asdict()
    )


def listed_source(
    name: str, rows: Sequence[Item], prepare: Callable[[Item], Item] = dict
) -> Source:
    records = (Record.of(f"row {number}", row) for number, row in enumerate(rows, 1))
    return Source(name, digest(rows), records, prepare)


class Watcher:
    """Hears of a run's progress."""

    def began(self, run: Run) -> None:
        """All of a file's rows are stored by now; a stream's are still to come."""

    def finished_batch(self, outcomes: list[Outcome]) -> None:
        """Batches finish in any order."""

    def reached(self, run: Run, position: int) -> None:
        """Every row up to this position has its result."""


async def carry_out(
    workspace: Workspace, pipeline: Pipeline, source: Source, watcher: Watcher, field: str | None
) -> Run:
    """Give every row of the source a result, going on from wherever an earlier try stopped."""
    assert workspace.cache, "a run needs a database"
    database, job = workspace.cache.database, workspace.cache.job
    key, streams = _run_key(workspace, pipeline, source)
    if streams:
        # A stream that is empty or has the wrong columns must fail before it becomes a run.
        arriving = in_batches(source.records, pipeline.batch_size)
        first = await anext(arriving)
    with open_run(database, job, key, pipeline.name) as run:
        _describe(run, workspace, pipeline, source, field)
        note_waiting(database, job, None)
        spent_before = workspace.spent()
        if streams:
            batches = _store_as_they_come(run, first, arriving)
        else:
            await _store_rows(run, source)
            batches = (source.schedule or _pending)(run, pipeline.batch_size)
        checkpointer = Checkpointer(database)
        watcher.began(run)
        await _work(run, Runner(pipeline, workspace.cache, checkpointer), batches, source, watcher)
        checkpointer.delete_threads(f"{run.id}:")
        workspace.spent_on[run.id] = workspace.spent() - spent_before
        if workspace.spent_on[run.id]:
            observed = {chat.name: chat.observations() for chat in workspace.chats.values()}
            run.update(record=run.record | {"observed": observed})
    return run


def _run_key(workspace: Workspace, pipeline: Pipeline, source: Source) -> tuple[str, bool]:
    """The key that finds this run again, and whether its rows are yet to be streamed in."""
    resumed = workspace.resuming
    if source.digest or not resumed:
        return f"{pipeline.fingerprint}:{source.digest or uuid.uuid4()}", not source.digest
    if not resumed.read or not resumed.key.startswith(pipeline.fingerprint):
        why = (
            "its prompts or model have changed" if resumed.read else "it was never read to its end"
        )
        raise A3EError(
            f"Run {resumed.id} needs its input ({resumed.input}) again, because {why}. "
            "Repeat the original command; the replies so far are kept and cost nothing."
        )
    return resumed.key, False


def _describe(
    run: Run, workspace: Workspace, pipeline: Pipeline, source: Source, field: str | None
) -> None:
    if not run.record:
        packages = {"python": platform.python_version()}
        for package in _CITED_PACKAGES:
            with suppress(PackageNotFoundError):
                packages[package] = version(package)
        record = pipeline.recipe | {"input_digest": source.digest, "packages": packages}
        run.update(record=record, input=source.name, schema=source.schema, field=field)
    models = {name: chat.identity for name, chat in workspace.chats.items()}
    run.update(rerun=workspace.rerun | {"models": models})


def _add(run: Run, records: Iterable[Record]) -> list[PendingRow]:
    return run.rows.add((record.place, record.error, record.text) for record in records)


async def _store_rows(run: Run, source: Source) -> None:
    if not run.read:
        unread = islice(source.records, len(run.rows), None)
        while _add(run, islice(unread, _ROWS_A_TRANSACTION)):
            await asyncio.sleep(0)  # Lets Ctrl-C in.
        run.update(read=True)


async def _pending(run: Run, size: int) -> AsyncGenerator[list[PendingRow]]:
    position = 0
    while rows := run.rows.pending(after=position, limit=size):
        position = rows[-1].position
        yield rows


def _store_as_they_come(
    run: Run, first: list[Record], rest: AsyncGenerator[list[Record]]
) -> AsyncGenerator[list[PendingRow]]:
    """Store a stream well ahead of the work, so that a short one can be resumed without it."""

    async def stored() -> AsyncGenerator[list[PendingRow]]:
        async with aclosing(rest):
            yield _add(run, first)
            async for records in rest:
                yield _add(run, records)
        run.update(read=True)

    return overlapped(stored(), lambda rows: asyncio.sleep(0, rows), _BATCHES_READ_AHEAD)


async def _work(
    run: Run,
    runner: Runner,
    batches: AsyncGenerator[list[PendingRow]],
    source: Source,
    watcher: Watcher,
) -> None:
    async def settle(rows: list[PendingRow]) -> int:
        items = [source.item(row.place, row.error, row.body) for row in rows]
        outcomes = await runner.process(items, f"{run.id}:{rows[0].position}:")
        run.rows.settle(rows, outcomes)
        watcher.finished_batch(outcomes)
        return rows[-1].position

    async with aclosing(overlapped(batches, settle, runner.pipeline.overlap)) as positions:
        async for position in positions:
            watcher.reached(run, position)
    watcher.reached(run, len(run.rows))
