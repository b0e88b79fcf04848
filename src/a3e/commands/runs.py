"""`resume`, `runs`, `show` and `export`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import a3e

from .options import FILE, RUN, connection_options, database_option, print_json, say

_COLUMNS = ("run", "started", "state", "ok", "failed", "pending", "annotator", "input")


@click.command()
@click.argument("run", type=RUN, required=False)
@connection_options
@database_option
@click.pass_context
def resume(context: click.Context, /, run: int | None, db: Path, **options: Any) -> None:
    """Go on with the last run, or with RUN, and try its failed rows again.

    The options below replace those that the run was started with.
    """
    from a3e.runs import stored_call

    names, arguments, folder = stored_call(run, db)
    sources = {ParameterSource.COMMANDLINE}
    # A variable left in the environment must not send a local run's stories to a server.
    sources |= {ParameterSource.ENVIRONMENT} if arguments.get("base_url") else set()
    arguments |= {k: v for k, v in options.items() if context.get_parameter_source(k) in sources}
    with suppress(OSError):  # If the folder has gone, relative paths may still hold from here.
        os.chdir(folder)
    command: Any = context.find_root().command
    for name in names:
        command = command.get_command(context, name)
    context.invoke(command, **arguments)


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Add each run's model, prompts and versions.")
@database_option
def runs(as_json: bool, db: Path) -> None:
    """List the stored runs."""
    found = a3e.list_runs(db)
    if as_json:
        rows = [vars(run) | run.record for run in found]
        print_json([{name: row[name] for name in row if name != "record"} for row in rows])
    elif found:
        from tabulate import tabulate

        table = [[getattr(run, name) for name in _COLUMNS] for run in found]
        click.echo(tabulate(table, _COLUMNS, tablefmt="plain", disable_numparse=True))
    else:
        say(f"There are no runs in {db}.")


@click.command()
@click.argument("where", nargs=-1, required=True, metavar="[RUN] ROW")
@click.option("--json", "as_json", is_flag=True, help="Print the output row instead.")
@database_option
def show(where: tuple[str, ...], as_json: bool, db: Path) -> None:
    """Print one pair's aligned sentences and reasons, and the model's raw replies.

    ROW is the value of a row's id field or, if no row has it, a row's number from 1.
    RUN defaults to the last run.
    """
    *run, row = where
    if len(run) > 1 or not all(map(str.isdecimal, run)):
        raise click.UsageError("Give a ROW, or a RUN's number and a ROW.")
    found = a3e.show(row, *map(int, run), db=db)
    if as_json:
        print_json(found.row)
    else:
        click.echo(found)


@click.command()
@click.argument("run", type=RUN, required=False)
@click.option("-o", "--output", type=FILE, default="-", help="A .jsonl, .csv or .parquet file.")
@click.option("--rejected", type=FILE, help="For a run of `filter`: the rows that it did not keep.")
@click.option("--partial", is_flag=True, help="Write what an unfinished run has so far.")
@database_option
def export(**options: Any) -> None:
    """Write the last run, or RUN, out again as its command wrote it."""
    a3e.export(**options)
