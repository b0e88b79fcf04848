from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import SOME_FAILED
from ._options import FILE, column_options, shared

if TYPE_CHECKING:
    from a3e.evals.training.fitting import FitResult, Metrics
    from a3e.evals.training.labelled import Labelled

_SKIPPED_SHOWN = 3


@click.command("fit")
@click.argument("file", type=FILE)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, help="The file to write."
)
@column_options
@click.option("--gold-column", metavar="NAME", help="The column of the label.")
@shared("--embedded", type=click.Path(path_type=Path), help="Start from this fitted model.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def command(file: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Adapt the embedded model to the labelled pairs in FILE; use it with --embedded.

    A row's label is one of the six, or yes or no for an analogy. It is taken from a column such
    as ground_truth, label or is_analogy or, where that is missing or blank, from the annotation
    that `annotate` wrote. Accuracy is cross-validated, split by base story.
    """
    from a3e import stimuli, store
    from a3e.evals.training.fitting import fit_model
    from a3e.evals.training.labelled import read_labelled

    store.check_destination(output, protect=[file])
    columns = stimuli.pair_columns(options["base_column"], options["target_column"])
    labelled = read_labelled(file, columns, options["gold_column"])
    for line in _reading_lines(labelled):
        click.echo(line, err=True)
    fitted = fit_model(labelled.examples, options["embedded"], progress=True)
    fitted.save(output)
    click.echo(
        _as_json(labelled, fitted) if as_json else "\n".join(_result_lines(labelled, fitted))
    )
    click.echo(f"Wrote {output}. Use it with --embedded {shlex.quote(str(output))}", err=True)
    sys.exit(SOME_FAILED if labelled.skipped else 0)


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
