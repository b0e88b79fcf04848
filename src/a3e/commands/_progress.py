"""A run's progress on stderr: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable
from typing import Never

import click
from tqdm import tqdm

from a3e.graphs import Pipeline, Source, Watcher, Workspace, carry_out
from a3e.store import Outcome, Run

from ._job import command_line

_SECONDS_BETWEEN_LINES = 10

Reached = Callable[[Run, int, int], None]
"""Hears that the rows after one position, up to and with another, have their results."""


async def run_with_progress(
    workspace: Workspace,
    pipeline: Pipeline,
    source: Source,
    *,
    field: str | None = "annotation",
    on_reached: Reached | None = None,
) -> Run:
    progress = _Progress(on_reached)
    try:
        return await carry_out(workspace, pipeline, source, progress, field)
    finally:
        progress.close()


class _Progress(Watcher):
    def __init__(self, on_reached: Reached | None) -> None:
        self._on_reached = on_reached
        self._context = click.get_current_context()
        self._position = self._failed = self._done = self._done_before = 0
        self._total: int | None = None
        self._bar: tqdm[Never] | None = None
        self._began = self._last_line = time.monotonic()

    def began(self, run: Run) -> None:
        resume = command_line(self._context, run.database.path, "resume", run.id)
        self._context.meta["resume_hint"] = f"go on with: {resume}"
        self._done = self._done_before = run.rows.count_states()["ok"]
        self._total = len(run.rows) if run.read else None
        size = f", {self._total:,} rows" if self._total else ""
        done = f", {self._done:,} already done" if self._done else ""
        click.echo(f"Run {run.id}: {run.name}{size}{done}", err=True)
        if sys.stderr.isatty():
            self._bar = tqdm(total=self._total, initial=self._done, unit=" rows", smoothing=0.05)

    def finished_batch(self, outcomes: list[Outcome]) -> None:
        self._done += len(outcomes)
        self._failed += sum(not outcome.ok for outcome in outcomes)
        failures = f"{self._failed} failed"
        if self._bar is not None:
            self._bar.set_postfix_str(failures, refresh=False)
            self._bar.update(len(outcomes))
        elif (now := time.monotonic()) - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            line = tqdm.format_meter(
                self._done,
                self._total or 0,
                now - self._began,
                ncols=0,
                unit=" rows",
                postfix=failures,
                initial=self._done_before,
            )
            click.echo(line, err=True)

    def reached(self, run: Run, position: int) -> None:
        if self._on_reached:
            self._on_reached(run, self._position, position)
        self._position = position

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
