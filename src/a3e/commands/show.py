from __future__ import annotations

import json
from pathlib import Path

import click

from a3e import store
from a3e.errors import A3EError

from ._options import database_option


@click.command("show")
@click.argument("where", nargs=-1, required=True, metavar="[RUN] ROW")
@click.option("--json", "as_json", is_flag=True, help="Print the output row instead.")
@database_option
def command(where: tuple[str, ...], as_json: bool, db: Path) -> None:
    """Print one pair's aligned sentences and reasons.

    ROW is the value of a row's id field or, if no row has it, a row's number from 1.
    RUN defaults to the last run.
    """
    from a3e.schema import Annotation

    *number, name = where
    if len(number) > 1 or not all(map(store.is_run_number, number)):
        raise click.UsageError("Give a ROW, or a RUN's number and a ROW.")
    with store.open_database(db, create=False) as database:
        run = store.find_run(database, *map(int, number))
        row = _find(run, name)
    if as_json or run.field != "annotation":
        line = store.Joiner(run.field).join(row.body, row.outcome.body)
        click.echo(json.dumps(json.loads(line), indent=2))
    else:
        click.echo(f"Run {run.id}, row {row.position}")
        click.echo(Annotation.model_validate(row.outcome.result).explain())


def _find(run: store.Run, name: str) -> store.StoredRow:
    by_number = None
    for row in run.rows.settled():
        if name in (str(value) for key, value in row.fields.items() if key.lower() == "id"):
            return row
        if str(row.position) == name:
            by_number = row
    if by_number is None:
        raise A3EError(f"Run {run.id} has no finished row with the id or number {name!r}.")
    return by_number
