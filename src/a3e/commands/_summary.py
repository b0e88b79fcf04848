"""What a command says when it has finished."""

from collections import Counter
from collections.abc import Iterable, Mapping

import click

from a3e.graphs import Workspace
from a3e.schema import Label
from a3e.store import Joiner, Run

from . import SOME_FAILED
from ._job import command_line

_FAILURES_SHOWN = 3


def say(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line, err=True)


def exit_status(*runs: Run) -> int:
    return SOME_FAILED if any(run.rows.count_states()["failed"] for run in runs) else 0


def count_lines(counts: Mapping[str, int]) -> Iterable[str]:
    return (f"  {label:<18}{counts[label]:>8,}" for label in Label)


def label_lines(run: Run) -> Iterable[str]:
    counts = run.rows.count_by("label", "needs_review")
    yield from count_lines({label: counts[label, True] + counts[label, False] for label in Label})
    unsure = sum(count for (_, needs_review), count in counts.items() if needs_review)
    if unsure and run.name.startswith("embedded"):
        yield (
            f"{unsure:,} need review. To send just those to a language model, "
            "add --cascade with --model or --base-url."
        )
    else:
        yield f"{unsure:,} need review."


def failure_lines(run: Run) -> Iterable[str]:
    if failed := run.rows.count_states()["failed"]:
        resume = command_line(click.get_current_context(), run.database.path, "resume", run.id)
        yield f"{failed:,} failed. Once the cause is mended or has passed: {resume}"
        for row in run.rows.failures(_FAILURES_SHOWN):
            yield f"  row {row.position}: {row.outcome.result['error']!r}"


def token_lines(run: Run, workspace: Workspace) -> Iterable[str]:
    if usage := run.rows.usage():
        calls = workspace.spent_on[run.id]["calls"]
        yield f"Tokens: {_tokens(usage)}; made just now: {calls:,} calls."


def unwritten_lines(run: Run) -> Iterable[str]:
    export = command_line(click.get_current_context(), run.database.path, "export", run.id)
    yield f"No --rejected file was named. For all of the rows: {export}"


def renaming_lines(joiner: Joiner) -> Iterable[str]:
    for name in sorted(joiner.renamed):
        yield f"The input's own {joiner.key} field is kept as {name}."


def _tokens(usage: Counter[str]) -> str:
    calls, unmetered = usage["calls"], usage["unmetered_calls"]
    if unmetered == calls:
        return f"not reported, in {calls:,} calls"
    gap = f" ({unmetered:,} did not report theirs)" if unmetered else ""
    tokens = f"{usage['prompt_tokens']:,} in, {usage['completion_tokens']:,} out"
    return f"{tokens}, in {calls:,} calls{gap}"
