"""A runner holds what one job has open, its database and its models, and runs tasks on them."""

from __future__ import annotations

import asyncio
import logging
import platform
import time
import uuid
from collections import Counter
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Sequence,
)
from contextlib import aclosing, suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from itertools import islice
from typing import TYPE_CHECKING, Self, TypeVar

from a3e.errors import A3EError, PausedError
from a3e.jsontext import digest
from a3e.schema import Item
from a3e.settings import Settings, as_tuple
from a3e.stimuli.records import Record
from a3e.store.database import Database
from a3e.store.jobs import Cache, Call, Job, Result
from a3e.store.outputs import Outputs
from a3e.store.runs import Row, Run

from .loop import Loop, Window
from .models import Models
from .resuming import continue_older_run, source_for
from .tasks import Source, Task
from .threads import LoopThread, in_batches

if TYPE_CHECKING:
    from .batch_files import BatchFiles

log = logging.getLogger("a3e")

T = TypeVar("T")

OnRows = Callable[[Run, int, int], Awaitable[None] | None]
"""Hears that the rows after one position, up to and with another, have been worked on."""
Schedule = Callable[[Run, int], AsyncGenerator[list[Row]]]
"""Hands out a run's pending rows in batches of at most a size, where not all may be needed."""

_ROWS_A_TRANSACTION = 1000
_ROWS_READ_AHEAD = 8192
_LAST_ROUNDS = 8
_QUIET_SECONDS = 1
"""A run that is over by then shows no progress."""
_CITED_PACKAGES = ("a3e", "langgraph", "pydantic", "sentencex", "torch", "transformers")


class Runner:
    """Its methods block, except `stream`. Without `settings.db` nothing goes to disk."""

    def __init__(self, settings: Settings, call: Call) -> None:
        self.settings, self._call = settings, call
        self.thread = LoopThread(on_close=self._close_models)
        self.resumed: Run | None = None
        self._database: Database | None = None
        self._streams: dict[str, Loop] = {}
        self._streamed_runs: dict[str, Run] = {}
        self._batch_files: BatchFiles | None = None
        self._last_run: Run | None = None
        try:
            self._begin()
        except BaseException as error:
            self.__exit__(None, error, None)
            raise

    @property
    def database(self) -> Database:
        self._database = self._database or Database(self.settings.db)
        return self._database

    @cached_property
    def job(self) -> Job:
        if self.resumed:
            return Job.load(self.database, self.resumed.job)
        return Job.start(self.database, self._call, fresh=self.settings.fresh)

    def open(self, source: Source) -> Source:
        """Check a source before any model is loaded. A resumed run goes on with its own rows."""
        if not (run := self.resumed):
            return source.opened()
        return source_for(run, source)

    def run(
        self,
        task: Task,
        source: Source,
        *,
        on_rows: OnRows | None = None,
        schedule: Schedule | None = None,
    ) -> Run:
        """Give every row of the source a result, going on from wherever an earlier try stopped."""
        return self._in_round(lambda: [self._run(task, source, on_rows, schedule)])[0]

    def run_all(self, tasks: Sequence[Task], source: Source) -> list[Run]:
        """A run for each task. With batch files, all their requests go out in the same round."""

        def each() -> Iterator[Run]:
            yield (first := self._run(tasks[0], source))
            yield from (self._run(task, source.stored_in(first)) for task in tasks[1:])

        return self._in_round(lambda: list(each()))

    def begin_stream(self, task: Task) -> None:
        """Get ready for `stream`. With a database, all that the task streams is one run."""
        cache = self.cache_for(task) if self.settings.db else None
        self._streams[task.fingerprint] = Loop(task, cache, self.thread)

    async def stream(
        self,
        task: Task,
        rows: Iterable[tuple[T, Item]] | AsyncIterable[tuple[T, Item]],
        record_of: Callable[[T], Record],
    ) -> AsyncGenerator[list[tuple[T, Result]]]:
        """Results for rows and their items as they come, lazily, on whichever loop is running."""
        loop = self._streams[task.fingerprint]
        batches = in_batches(rows, task.rows_per_batch)
        results = loop.results(batches, lambda row: row[1], Window(task.parallel))
        async with aclosing(results):
            async for batch in results:
                finished = [(row, result) for (row, _), result in batch if result]
                if self.settings.db:
                    stored = [(record_of(row), result) for row, result in finished]
                    await self.thread.call(self._append(task, stored))
                yield finished

    def record(self, task: Task, item: Item, result: Result) -> None:
        """Add to a task's streamed run a result that the caller's own graph has made."""
        if self.settings.db:
            # The caller may have changed the graph's state, so no other row may reuse the result.
            (stored,) = self.cache_for(task).add_results({uuid.uuid4().hex: result}).values()
            self.thread.wait(self._append(task, [(Record.of("row", item), stored)]))

    def cache_for(self, task: Task) -> Cache:
        return self.job.cache(map(digest, task.identities))

    def forget(self) -> None:
        """Drop the runs held in memory, and keep the models."""
        assert not self.settings.db
        self.database.close()
        self._database = None
        vars(self).pop("job", None)

    def close(self) -> None:
        self.thread.close()
        if self._database:
            self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.thread.close()
        try:
            if error is None and self._database:
                self.job.finish()
            elif isinstance(error, A3EError) and not isinstance(error, PausedError):
                with suppress(A3EError):
                    if "job" in vars(self):
                        self.job.note_waiting(None)
            elif error and self._last_run and not self._batch_files and self.settings.db:
                error.add_note(f"Go on with: {self._last_run.command_line('resume')}")
        finally:
            self.close()

    def _begin(self) -> None:
        settings, self._began = self.settings, time.monotonic()
        self.outputs = Outputs(None)
        if settings.resume:
            if not settings.db:
                raise A3EError("`resume` needs `db`, the database that holds the run.")
            self._database = Database(settings.db, create=False)
            self.resumed = Run.find(self._database, settings.resume)
        if settings.db:
            self.outputs = Outputs(self.database, self.job.key)
            if not self.resumed and self._call.arguments.get("data", "") not in ("-", None):
                self.job.note_waiting(self._call.record(self.database))
        self.outputs.protect(*as_tuple(self._call.arguments.get("data")), *settings.batch_in)
        if settings.batch_out or settings.batch_in:
            from .batch_files import BatchFiles

            self._batch_files = BatchFiles(settings, self.job.cache([]), self.outputs)
        job = self.job if settings.db else None
        self.models = Models(self.thread, job, self.resumed, self._batch_files, self.outputs)

    async def _close_models(self) -> None:
        if hasattr(self, "models"):
            await self.models.close()

    async def _append(self, task: Task, finished: Sequence[tuple[Record, Result]]) -> None:
        with self.database.transaction():
            if not (run := self._streamed_runs.get(task.fingerprint)):
                run = self._find_run(task, Source("rows", None, (), dict), self.cache_for(task))
                run.update(state="done", read=True)
                self._streamed_runs[task.fingerprint] = run
            rows = run.add_rows((each.place, each.error, each.text) for each, _ in finished)
            run.save_results(zip(rows, (result for _, result in finished), strict=True))
            run.update(seconds=time.monotonic() - self._began)

    def _in_round(self, work: Callable[[], list[Run]]) -> list[Run]:
        return self._batch_files.round(work) if self._batch_files else work()

    def _run(
        self,
        task: Task,
        source: Source,
        on_rows: OnRows | None = None,
        schedule: Schedule | None = None,
    ) -> Run:
        cache, calls_before = self.cache_for(task), self.models.calls_made()
        with self.database.transaction():
            run = self._last_run = self._find_run(task, source, cache)
        with run.running():
            self.job.note_waiting(None)
            if source.digest:
                _store_rows(run, source)
            loop = Loop(task, cache, self.thread)
            self.thread.wait(self._work(run, task, loop, source, on_rows, schedule))
            if loop.checkpointer:
                loop.checkpointer.delete_threads(f"{run.id}:")
            run.calls_made = self.models.calls_made() - calls_before
            if run.calls_made:
                run.update(record=run.record | {"observed": self.models.observations()})
        return run

    def _find_run(self, task: Task, source: Source, cache: Cache) -> Run:
        # A run from before another job's `--fresh` holds retired results, so it is not found.
        recipe = digest(task.fingerprint, cache.oldest) if cache.oldest else task.fingerprint
        key = f"{recipe}:{source.digest or uuid.uuid4()}"
        if self.resumed and cache.oldest <= self.job.id:
            continue_older_run(self.resumed, task, key, _packages())
        run = Run.of(self.job, key, task.name)
        if not run.record:
            record = task.recipe | {"input_digest": source.digest, "packages": _packages()}
            about = {name: getattr(task, name) for name in ("kind", "method", "model", "field")}
            run.update(record=record, input=source.name, schema=source.schema, **about)
        expected = {"models": self.models.identities, "file_digest": source.file_digest}
        run.update(rerun=self._call.record(self.database) | expected)
        return run

    async def _work(
        self,
        run: Run,
        task: Task,
        loop: Loop,
        source: Source,
        on_rows: OnRows | None,
        schedule: Schedule | None,
    ) -> None:
        done, total = run.count_states()["ok"], run.count_rows() if run.read else None
        size, before = f", {total:,} rows" if total else "", f", {done:,} already done" * bool(done)
        log.info("Run %d: %s%s%s", run.id, run.name, size, before)
        window, counts, position = Window(task.parallel * 3 // 2), Counter(rows=done), 0
        if not run.read:
            batches = in_batches(_storing(run, source), task.rows_per_batch, _ROWS_READ_AHEAD)
        elif schedule:
            batches = schedule(run, task.rows_per_batch)
        else:
            batches = _pending(run, task, window)
        results = loop.results(batches, source.item, window, lambda row: f"{run.id}:{row.position}")
        showing = asyncio.create_task(self._show_progress(counts, done, total))
        try:
            async with aclosing(results):
                async for batch in results:
                    finished = [(row, result) for row, result in batch if result]
                    run.save_results(finished)
                    counts.update(rows=len(finished), failed=sum(not r.ok for _, r in finished))
                    await _tell(on_rows, run, position, position := batch[-1][0].position)
            await _tell(on_rows, run, position, run.count_rows())
        finally:
            showing.cancel()
            await asyncio.wait([showing])

    async def _show_progress(self, counts: Counter[str], initial: int, total: int | None) -> None:
        if self.settings.progress:
            await asyncio.sleep(_QUIET_SECONDS)
            from .progress import Progress

            await Progress(counts, initial, total, self.models.calls_made).show()


async def _tell(on_rows: OnRows | None, run: Run, after: int, through: int) -> None:
    if on_rows and (waiting := on_rows(run, after, through)):
        await waiting


def _packages() -> dict[str, str]:
    packages = {"python": platform.python_version()}
    for package in _CITED_PACKAGES:
        with suppress(PackageNotFoundError):
            packages[package] = version(package)
    return packages


def _store_rows(run: Run, source: Source) -> None:
    if not run.read:
        rows = ((each.place, each.error, each.text) for each in source.records)
        unread = islice(rows, run.count_rows(), None)
        while run.add_rows(islice(unread, _ROWS_A_TRANSACTION)):
            pass
        run.update(read=True)


def _storing(run: Run, source: Source) -> Iterator[Row]:
    """A stream is stored well ahead of the work, so that a short one can be resumed without it."""
    for record in source.records:
        yield from run.add_rows([(record.place, record.error, record.text)])
    run.update(read=True)


async def _pending(run: Run, task: Task, window: Window) -> AsyncGenerator[list[Row]]:
    rows, total, last = run.rows(pending=True), run.count_rows(), _LAST_ROUNDS * task.parallel
    while batch := list(islice(rows, task.rows_per_batch)):
        if total > 2 * last and total - batch[0].position < last:
            # A long run's last rows start early, so their later stages cover slow first ones.
            window.size += 2 * len(batch)
        yield batch
