from pathlib import Path
from typing import Any

import click

from ._job import run_job
from ._options import FILE, annotator_options, column_options, settings_from


@click.command("filter")
@click.argument("file", type=FILE)
@click.option("--keep", multiple=True, required=True, metavar="LABEL", help="May be repeated.")
@click.option("--min-confidence", type=float, help="Keep only labels at least this probable.")
@click.option("--keep-unsure", is_flag=True, help="Also keep wanted labels that need review.")
@click.option("-o", "--output", type=FILE, help="The kept rows.  [default: <stem>.kept.jsonl]")
@click.option("--rejected", type=FILE, help="All other rows.  [default: <stem>.rejected.jsonl]")
@column_options
@annotator_options
def command(file: Path, **options: Any) -> None:
    """Keep the pairs in FILE that have a wanted label.

    Every other row goes to --rejected with its outcome: rejected, undecided or failed.
    With - for FILE, it reads stdin and writes the kept rows to stdout as they are judged.
    """
    from ._filtering import filter_file

    settings = settings_from(options)
    run_job(settings, lambda workspace: filter_file(workspace, settings, file, options))
