from pathlib import Path
from typing import Any

import click

from ._batch_options import batch_options
from ._options import FILE, job_options, judging_options, shared
from ._scoring_options import layout_options, page_options


@click.command("eval")
@click.argument("files", nargs=-1, type=FILE, metavar="[FILE]...")
@click.option(
    "--dataset",
    metavar="NAME",
    help="gentner, gentner-zh, parallelparc or storyanalogy; FILE may be a local copy.",
)
@shared(
    "--method",
    "methods",
    multiple=True,
    metavar="NAME",
    help="A method, `all`, or `embedded`; repeat it to compare several.  [default: a3e]",
)
@shared(
    "--model", "models", multiple=True, metavar="NAME", help="As for annotate; may be repeated."
)
@click.option("--agreement", is_flag=True, help="Give kappa among the FILEs' own labels.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PAGE.html",
    help="Also write the report and review page.",
)
@page_options
@layout_options
@judging_options
@job_options
@batch_options
def command(files: tuple[Path, ...], **options: Any) -> None:
    """Score methods and models against gold labels.

    FILE has pairs and a gold column: one of the six labels, or yes or no. Each method runs on each
    model. Files that are already annotated are scored as they stand, unless a method or model is
    named. Several files of labels alone are compared with each other.
    """
    from ._evaluating import evaluate

    evaluate(files, options)
