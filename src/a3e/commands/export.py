from pathlib import Path

import click

from a3e import store
from a3e.errors import A3EError

from ._options import FILE, database_option


@click.command("export")
@click.argument("run", type=click.IntRange(1, 2**62), required=False)
@click.option("-o", "--output", type=FILE, default="-", help="A .jsonl, .csv or .parquet file.")
@click.option("--partial", is_flag=True, help="Write what an unfinished run has so far.")
@database_option
def command(run: int | None, output: Path, partial: bool, db: Path) -> None:
    """Write the last run, or RUN, out again."""
    with store.open_database(db, create=False) as database:
        found = store.find_run(database, run)
        if not partial and (found.rows.count_states()["pending"] or not found.read):
            raise A3EError(f"Run {found.id} is unfinished. Resume it, or add --partial.")
        source = found.folder / (found.input or "")
        store.check_output(output, protect=[source, db])
        joiner = store.Joiner(found.field)
        store.write_rows(lambda: joiner.lines(found), output, found.schema)
