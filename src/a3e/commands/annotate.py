from pathlib import Path
from typing import Any

import click

from ._batch_options import batch_options
from ._cluster import FILE_OR_FOLDER, check_cluster_options, cluster_options, for_shard
from ._job import run_job
from ._options import annotator_options, column_options, settings_from


@click.command("annotate")
@click.argument("file", type=FILE_OR_FOLDER)
@click.option(
    "-o",
    "--output",
    type=FILE_OR_FOLDER,
    help="A .jsonl, .csv or .parquet file, or - for stdout.  [default: <stem>.annotated.jsonl]",
)
@column_options
@annotator_options
@batch_options
@cluster_options
def command(file: Path, output: Path | None, **options: Any) -> None:
    """Label each pair of stories in FILE, with the evidence.

    FILE is JSONL, a JSON array, CSV, TSV, xlsx or Parquet, or - for stdin. Without --model or
    --base-url the embedded model judges, in this process. Repeating a command resumes it.
    """
    from ._annotating import annotate_file

    check_cluster_options(file, options)
    settings, output = for_shard(settings_from(options), output, options["shard"])
    if options["ray"] is not None:
        from ._on_ray import annotate_shards

        raise SystemExit(annotate_shards(settings, file, output, options))
    run_job(settings, lambda workspace: annotate_file(workspace, settings, file, output, options))
