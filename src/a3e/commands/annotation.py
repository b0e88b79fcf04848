"""`annotate` and `filter`."""

from pathlib import Path
from typing import Any

import click

import a3e

from .options import (
    FILE,
    PATH,
    annotator_options,
    batch_options,
    column_options,
    finish,
    say,
    was_typed,
)


@click.command()
@click.argument("data", type=PATH, metavar="FILE")
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="A .jsonl, .csv or .parquet file, or - for stdout.  [default: <stem>.annotated.jsonl]",
)
@column_options
@annotator_options
@batch_options
@click.option(
    "--shard",
    metavar="I/N",
    help="Only the Ith of N slices of FILE, with a database and an output of its own.",
)
@click.option(
    "--ray",
    metavar="ADDRESS",
    help="Spread FILE, a folder of Parquet or JSONL shards, over this Ray cluster.",
)
@click.option(
    "--workers", type=click.IntRange(1), help="With --ray.  [default: one a GPU, or one a CPU]"
)
def annotate(data: Path, output: Path | None, **options: Any) -> None:
    """Label each pair of stories in FILE, with the evidence.

    FILE is JSONL, a JSON array, CSV, TSV, xlsx or Parquet, or - for stdin. Without --model or
    --base-url the embedded model judges, in this process. Repeating a command resumes it.
    """
    if options["ray"] is not None and not was_typed("db"):
        options["db"] = None
    summary = a3e.annotate(data, output or bool(data) or None, progress=True, **options)
    say(summary)
    finish(summary.failed or summary.unread_shards)


@click.command()
@click.argument("data", type=FILE, metavar="FILE")
@click.option("--keep", multiple=True, required=True, metavar="LABEL", help="May be repeated.")
@click.option(
    "--min-score", type=float, help="Keep the pairs that score at least this; see eval --precision."
)
@click.option(
    "--min-confidence", type=float, help="Keep the wanted labels if together this probable."
)
@click.option("--keep-unsure", is_flag=True, help="Also keep wanted labels that need review.")
@click.option(
    "--screens/--no-screens",
    default=True,
    help="Reject refusals, chat, explanations, cut-off targets and copies unjudged.",
)
@click.option("-o", "--output", type=FILE, help="The kept rows.  [default: <stem>.kept.jsonl]")
@click.option("--rejected", type=FILE, help="All other rows.  [default: <stem>.rejected.jsonl]")
@column_options
@annotator_options
@batch_options
def filter(data: Path, output: Path | None, rejected: Path | None, **options: Any) -> None:
    """Keep the pairs in FILE that have a wanted label.

    Every other row goes to --rejected with its outcome: rejected, undecided or failed.
    With - for FILE, it reads stdin and writes the kept rows to stdout as they are judged.
    """
    default = bool(data) or None
    summary = a3e.filter(
        data, output or default, rejected=rejected or default, progress=True, **options
    )
    say(summary)
    finish(summary.failed)
