import json
from pathlib import Path
from typing import Any

import click

from a3e import store

from ._options import database_option

_COLUMNS = ("run", "started", "state", "ok", "failed", "pending", "annotator", "input")


@click.command("runs")
@click.option("--json", "as_json", is_flag=True, help="Add each run's model, prompts and versions.")
@database_option
def command(as_json: bool, db: Path) -> None:
    """List the stored runs."""
    runs = []
    if db.exists():
        with store.open_database(db, create=False) as database:
            runs = [_described(run) for run in store.list_runs(database)]
    if as_json:
        click.echo(json.dumps(runs, indent=2))
    elif not runs:
        click.echo(f"There are no runs in {db}.", err=True)
    else:
        table = [_COLUMNS, *([str(run[name]) for name in _COLUMNS] for run in runs)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for row in table:
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _described(run: store.Run) -> dict[str, Any]:
    states = run.rows.count_states()
    return {
        "run": run.id,
        "started": run.started,
        "state": run.current_state(),
        **{state: states[state] for state in ("ok", "failed", "pending")},
        "annotator": run.name,
        "input": run.input,
        "output": run.output,
        "seconds": round(run.seconds, 1),
        **run.record,
        "command": run.rerun.get("command"),
        "parameters": run.rerun.get("parameters"),
    }
