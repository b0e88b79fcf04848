from pathlib import Path
from typing import Any

import click

from ._batch_options import batch_options
from ._job import run_job
from ._options import FILE, annotator_options, column_options, settings_from


@click.command("annotate")
@click.argument("file", type=FILE)
@click.option(
    "-o",
    "--output",
    type=FILE,
    help="A .jsonl, .csv or .parquet file, or - for stdout.  [default: <stem>.annotated.jsonl]",
)
@column_options
@annotator_options
@batch_options
def command(file: Path, output: Path | None, **options: Any) -> None:
    """Label each pair of stories in FILE, with the evidence.

    FILE is JSONL, a JSON array, CSV, TSV, xlsx or Parquet, or - for stdin. Without --model or
    --base-url the embedded model judges, in this process. Repeating a command resumes it.
    """
    from ._annotating import annotate_file

    settings = settings_from(options)
    run_job(settings, lambda workspace: annotate_file(workspace, settings, file, output, options))
