"""The options of `annotate` that reach past one machine. `--help` loads this module."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from a3e.errors import A3EError
from a3e.graphs import cluster
from a3e.settings import DEFAULT_DATABASE, Settings
from a3e.store import STANDARD_STREAM, is_stream

from ._options import combined

FILE_OR_FOLDER = click.Path(allow_dash=True, path_type=Path)

cluster_options = combined(
    click.option(
        "--shard",
        metavar="I/N",
        help="Only the Ith of N slices of FILE, with a database and an output of its own.",
    ),
    click.option(
        "--ray",
        metavar="ADDRESS",
        help="Spread FILE, a folder of Parquet or JSONL shards, over this Ray cluster.",
    ),
    click.option(
        "--workers", type=click.IntRange(1), help="With --ray.  [default: one a GPU, or one a CPU]"
    ),
)


def check_cluster_options(file: Path, options: Mapping[str, Any]) -> None:
    is_on_ray, is_sliced = options["ray"] is not None, options["shard"] is not None
    if sum((is_on_ray, is_sliced, bool(options["batch_out"] or options["batch_in"]))) > 1:
        raise A3EError("Choose one of --ray, --shard and batch files.")
    db_source = click.get_current_context().get_parameter_source("db")
    if is_on_ray and db_source == ParameterSource.COMMANDLINE:
        raise A3EError("--ray keeps no database; the output folder says what is done. Drop --db.")
    if options["workers"] and not is_on_ray:
        raise A3EError("--workers needs --ray. On one machine, see --concurrency.")
    if file.is_dir() and not is_on_ray:
        raise A3EError(f"{file} is a folder. Name a file, or use --ray for a folder of shards.")
    if is_sliced and is_stream(file):
        raise A3EError("--shard counts the rows before it reads them, so it needs a file.")


def for_shard(
    settings: Settings, output: Path | None, shard: str | None
) -> tuple[Settings, Path | None]:
    """The tasks of an array share a command line, so each adds its number to the names in it."""
    if shard is None:
        return settings, output
    if output and not output.name:
        raise A3EError(f"Cannot write {output}: it is a folder.")
    own = cluster.Shard.parse(shard).own
    if "resuming" not in click.get_current_context().meta:
        settings = replace(settings, db=own(settings.db or DEFAULT_DATABASE))
    return settings, own(output) if output and output != STANDARD_STREAM else output
