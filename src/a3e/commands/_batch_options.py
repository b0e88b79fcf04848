"""The options for batch files, apart from their work so that `--help` stays quick."""

from pathlib import Path

import click

from ._options import combined

_BATCH_FILE = click.Path(dir_okay=False, path_type=Path)

batch_options = combined(
    click.option(
        "--batch-out",
        type=_BATCH_FILE,
        help="Call no model: write the pending requests here, in OpenAI's batch format.",
    ),
    click.option(
        "--batch-in",
        type=_BATCH_FILE,
        multiple=True,
        help="First take in the results of a batch. May be repeated.",
    ),
)
