"""`eval`, `report` and `fit`."""

from __future__ import annotations

import json
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .options import (
    FILE,
    batch_options,
    column_options,
    combined,
    database_option,
    finish,
    judge_options,
    print_json,
    shared,
    was_typed,
)

if TYPE_CHECKING:
    from a3e.evals.training.fitting import FitResult, Metrics
    from a3e.evals.training.labelled import Labelled

_SKIPPED_SHOWN = 3
_ASK_FOR_A_RUN = ("methods", "models", "base_url", "votes", "cascade", "batch_out", "batch_in")

page_options = combined(
    click.option(
        "--limit",
        type=click.IntRange(1),
        default=10_000,
        help="The most pairs on the page; beyond it, a random sample.",
    ),
    click.option(
        "--sample",
        type=click.IntRange(1),
        default=25,
        help="Pairs of each label in the page's blind audit.",
    ),
)


@click.command("eval")
@click.argument("data", nargs=-1, type=FILE, metavar="[FILE]...")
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
@column_options
@judge_options
@batch_options
def evaluate(as_json: bool, **options: Any) -> None:
    """Score methods and models against gold labels.

    FILE has pairs and a gold column: one of the six labels, or yes or no. Each method runs on each
    model. Files that are already annotated are scored as they stand, unless a method or model is
    named. Several files of labels alone are compared with each other.
    """
    from a3e import evaluation

    def asks_for_a_run(annotators: Collection[str]) -> bool:
        """A model left in the environment does not turn scoring a file into paying for a run."""
        fitted = options["embedded"]
        is_new = (
            fitted and f"embedded:{Path(fitted).name}" not in annotators and was_typed("embedded")
        )
        return bool(is_new or options.get("resume") or any(map(was_typed, _ASK_FOR_A_RUN)))

    options |= {"progress": True, "metadata": {"as_json": as_json}}
    result = evaluation.evaluate(asks_for_a_run=asks_for_a_run, **options)
    if as_json:
        print_json(result.figures)
    else:
        click.echo(result.text)
    finish(result.failed)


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
@column_options
@database_option
def report(sources: tuple[str, ...], **options: Any) -> None:
    """Write one HTML page to read, correct and audit annotations.

    Takes the last run, or the runs and annotated files named; several are laid side by side.
    Pairs that have a gold label are scored. The page needs no network.
    """
    from a3e import evaluation

    evaluation.report(sources, **options)


@click.command("fit")
@click.argument("file", type=FILE)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, help="The file to write."
)
@column_options
@shared("--embedded", type=click.Path(path_type=Path), help="Start from this fitted model.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def fit(file: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Adapt the embedded model to the labelled pairs in FILE; use it with --embedded.

    A row's label is one of the six, or yes or no for an analogy. It is taken from a column such
    as ground_truth, label or is_analogy or, where that is missing or blank, from the annotation
    that `annotate` wrote. Accuracy is cross-validated, split by base story.
    """
    from a3e.evals.training.fitting import fit_model
    from a3e.evals.training.labelled import read_labelled
    from a3e.stimuli.pairs import PairLayout
    from a3e.store.outputs import Outputs

    Outputs(None, protected=[file]).check(output)
    labelled = read_labelled(file, PairLayout.take(options))
    for line in _reading_lines(labelled):
        click.echo(line, err=True)
    fitted = fit_model(labelled.examples, options["embedded"], progress=True)
    fitted.save(output)
    click.echo(
        _as_json(labelled, fitted) if as_json else "\n".join(_result_lines(labelled, fitted))
    )
    click.echo(f"Wrote {output}. Use it with --embedded {shlex.quote(str(output))}", err=True)
    finish(labelled.skipped)


def _reading_lines(labelled: Labelled) -> Iterator[str]:
    for origin, count in labelled.origins.most_common():
        yield f"{count:,} labels from {origin}."
    if labelled.skipped:
        yield f"{len(labelled.skipped):,} rows cannot be used:"
        yield from (f"  {place}: {cause}" for place, cause in labelled.skipped[:_SKIPPED_SHOWN])


def _result_lines(labelled: Labelled, fitted: FitResult) -> Iterator[str]:
    if not (fitted.before and fitted.after):
        yield "Accuracy is not measured: the model had learnt from all or nearly all these pairs."
        return
    yield f"Accuracy on {fitted.scored:,} pairs, cross-validated and split by base story:"
    yield from (f"  {when:<8}{_standing(each)}" for when, each in _figures(fitted).items())
    if seen := len(labelled.examples) - fitted.scored:
        yield f"{seen:,} more pairs are not scored, because the model had learnt from them."
    if any(origin.startswith("annotations by embedded") for origin in labelled.origins):
        yield "Labels that the embedded model gave itself flatter both figures, unless checked."
    if fitted.after.accuracy <= fitted.before.accuracy:
        yield "Fitting did not raise the accuracy on these labels."


def _figures(fitted: FitResult) -> dict[str, Metrics]:
    both = {"before": fitted.before, "after": fitted.after}
    return {when: each for when, each in both.items() if each}


def _standing(standing: Metrics) -> str:
    if standing.sure_accuracy is None:
        return f"{standing.accuracy:.3f}  (all need review)"
    sure = (
        f"{standing.sure:.0%} need no review, and {standing.sure_accuracy:.0%} of those are right"
    )
    return f"{standing.accuracy:.3f}  ({sure})"


def _as_json(labelled: Labelled, fitted: FitResult) -> str:
    counts = {"pairs": len(labelled.examples), "skipped": len(labelled.skipped)}
    standings = {when: each._asdict() for when, each in _figures(fitted).items()}
    return json.dumps(counts | {"scored": fitted.scored, "before": None, "after": None} | standings)
