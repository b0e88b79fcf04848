from pathlib import Path
from typing import Any

import click

from ._options import database_option, shared
from ._scoring_options import layout_options, page_options


@click.command("report")
@click.argument("sources", nargs=-1, metavar="[RUN | FILE]...")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="[default: run-<RUN>.report.html, or <stem>.report.html]",
)
@click.option("--blind", is_flag=True, help="Write only the blind audit, to hand to someone.")
@page_options
@shared("--seed", default=0, help="Seeds the samples and the intervals.")
@shared("--embedded", type=click.Path(path_type=Path), help="The fitted model that annotated.")
@layout_options
@database_option
def command(sources: tuple[str, ...], **options: Any) -> None:
    """Write one HTML page to read, correct and audit annotations.

    Takes the last run, or the runs and annotated files named; several are laid side by side.
    Pairs that have a gold label are scored. The page needs no network.
    """
    from ._reporting import write_report

    write_report(sources, options)
