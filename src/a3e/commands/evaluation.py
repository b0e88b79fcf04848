"""`eval`, `report` and `fit`."""

import shlex
from pathlib import Path
from typing import Any

import click

import a3e

from .options import (
    FILE,
    PATH,
    batch_options,
    column_options,
    combined,
    database_option,
    finish,
    json_option,
    judge_options,
    print_json,
    say,
    shared,
    was_typed,
)

_ASK_FOR_A_RUN = ("methods", "models", "base_url", "votes", "cascade", "batch_out", "batch_in")
_PAGE = click.Path(dir_okay=False, path_type=Path)

page_options = combined(
    click.option(
        "--limit",
        type=click.IntRange(1),
        default=10_000,
        help="The most pairs on the page; beyond it, a random sample.",
    ),
    click.option(
        "--sample", type=click.IntRange(1), default=25, help="Pairs of each label in its audit."
    ),
)


@click.command("eval")
@click.argument("data", nargs=-1, type=FILE, metavar="[FILE]...")
@click.option(
    "--dataset", metavar="NAME", help="A public set, such as gentner; FILE may be a copy."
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
@click.option(
    "--precision", type=float, metavar="P", help="Find the --min-score that gives `filter` this."
)
@click.option(
    "--keep", multiple=True, metavar="LABEL", help="With --precision.  [default: both analogies]"
)
@click.option("--agreement", is_flag=True, help="Give kappa among the FILEs' own labels.")
@json_option
@click.option("--report", type=_PAGE, metavar="PAGE.html", help="Also write the review page.")
@page_options
@column_options
@judge_options
@batch_options
def evaluate(data: Any, agreement: bool, as_json: bool, **options: Any) -> None:
    """Score methods and models against gold labels.

    FILE has pairs and a gold column: one of the six labels, or yes or no. Each method runs on each
    model. Files that are already annotated are scored as they stand, unless a method or model is
    named; a further file of corrections overrules their gold. Several files of labels alone are
    compared with each other.
    """
    from a3e.evaluation import OnlyLabelsError

    # A model left in the environment does not turn scoring a file into paying for a run.
    is_typed = any(map(was_typed, _ASK_FOR_A_RUN))
    is_open = was_typed("embedded") and not (options["models"] or options["base_url"])
    options |= {"reannotate": is_typed or (None if is_open else False)}
    options |= {"progress": True, "metadata": {"as_json": as_json}}
    if not agreement:
        try:
            found = a3e.evaluate(data, **options)
        except OnlyLabelsError as error:
            data = error.inputs
        else:
            print_json(found.scores) if as_json else click.echo(found)
            finish(found.unreadable or any(each.failed for each in found))
    if is_typed or options["report"] or options["precision"]:
        raise a3e.A3EError("Agreement takes no method, model, --precision or --report.")
    agreed = a3e.agreement(data, **{k: options[k] for k in a3e.LayoutOptions.__annotations__})
    print_json(agreed) if as_json else click.echo(agreed)
    finish(agreed.unreadable)


@click.command()
@click.argument("data", nargs=-1, metavar="[RUN | FILE]...")
@click.option(
    "-o", "--output", type=_PAGE, help="[default: run-<RUN>.report.html, or <stem>.report.html]"
)
@click.option("--blind", is_flag=True, help="Write only the blind audit, to hand to someone.")
@page_options
@shared("--seed", default=0, help="Seeds the samples and the intervals.")
@shared("--embedded", type=PATH, help="The fitted model that annotated.")
@column_options
@database_option
def report(data: tuple[str, ...], output: Path | None, **options: Any) -> None:
    """Write one HTML page to read, correct and audit annotations.

    Takes the last run, or the runs and annotated files named; several are laid side by side.
    Pairs that have a gold label are scored, and a further file of corrections overrules it.
    The page needs no network.
    """
    say(a3e.report(list(dict.fromkeys(data)), output or True, **options))


@click.command()
@click.argument("data", nargs=-1, required=True, type=FILE, metavar="FILE...")
@click.option("-o", "--output", type=PATH, required=True, help="The file to write.")
@column_options
@shared("--embedded", type=PATH, help="Start from this fitted model.")
@json_option
@database_option
def fit(data: tuple[Path, ...], output: Path, as_json: bool, **options: Any) -> None:
    """Adapt the embedded model to the labelled pairs in the FILEs; use it with --embedded.

    A row's label is one of the six, or yes or no for an analogy. It is taken from a column such
    as ground_truth, label or is_analogy or, where that is missing or blank, from the annotation
    that `annotate` wrote. A further FILE of corrections overrules both. Accuracy is
    cross-validated, split by base story.
    """
    found = a3e.fit(data, output, progress=True, **options)
    measured = {"before": found.before, "after": found.after}
    figures = vars(found) | {when: each and each._asdict() for when, each in measured.items()}
    print_json(figures) if as_json else click.echo(found)
    say(f"Use it with --embedded {shlex.quote(str(found.output))}")
    finish(found.skipped)
