"""`synthesize` and `dataset`."""

from pathlib import Path
from typing import Any

import click

import a3e

from .options import (
    FILE,
    FOLDER,
    annotator_options,
    batch_options,
    column_options,
    database_option,
    finish,
    say,
    shared,
)

_license_option = click.option("--license", metavar="ID", help="For the card, such as cc-by-4.0.")


@click.command()
@click.argument("data", type=FILE, metavar="FILE")
@click.option(
    "--label", "labels", multiple=True, metavar="LABEL", help="May be repeated.  [default: all six]"
)
@click.option("--count", type=int, help="Stop at this many accepted pairs, even among the labels.")
@click.option("--token-budget", type=int, help="Stop once this many tokens are spent.")
@click.option(
    "--per-label",
    type=int,
    help="Targets for each base and label.  [default: 1, or enough to reach --count]",
)
@click.option("--rounds", default=3, help="Attempts at each target, the first included.")
@click.option("--min-confidence", type=float, help="Accept only labels at least this probable.")
@click.option("--keep-unsure", is_flag=True, help="Also accept wanted labels that need review.")
@click.option(
    "--screens/--no-screens",
    default=True,
    help="Send back refusals, chat, explanations, cut-off targets and copies unjudged.",
)
@click.option(
    "-o", "--output", type=FILE, help="The accepted pairs.  [default: <stem>.synthesized.jsonl]"
)
@click.option("--rejected", type=FILE, help="All other rows.  [default: <output>.rejected.jsonl]")
@click.option("--card", type=FILE, help="The data set card.  [default: <output>.card.md]")
@_license_option
@click.option("--base-column", metavar="NAME", help="The column of the base story.")
@click.option("--encoding", metavar="NAME", help="[default: UTF-8 for JSON; guessed for a table]")
@shared("--annotator-model", help="As --model, or `embedded`.  [default: the generator]")
@shared(
    "--annotator-base-url",
    multiple=True,
    metavar="URL",
    help="The annotator's own server. Its key is A3E_ANNOTATOR_API_KEY.",
)
@annotator_options
@batch_options
def synthesize(data: Path, output: Path | None, **options: Any) -> None:
    """Write a target for each base story in FILE and each label; judge and repair it.

    --model and --base-url name the generator, which also judges unless another annotator is named.
    The annotator never sees the wanted label. Repeating a command resumes it.
    """
    result = a3e.synthesize(data, output or bool(data) or None, progress=True, **options)
    say(result)
    finish(result.failed)


_temperature = next(each for each in synthesize.params if each.name == "temperature")
assert isinstance(_temperature, click.Option)
_temperature.help = "The generator's alone.  [default: 0.8]"


@click.command()
@click.argument("data", type=FILE, nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--output", type=FOLDER, required=True, help="The data set's folder.")
@click.option(
    "--split",
    multiple=True,
    metavar="NAME=SHARE,...",
    help="Such as train=0.8,test=0.2.  [default: train=1]",
)
@click.option("--per-label", type=int, help="Keep at most this many pairs of each label.")
@click.option("--balance", is_flag=True, help="Keep as many of each label as the rarest has.")
@click.option("--seed", default=0, help="Seeds the splits and the choice of rows.")
@_license_option
@click.option("--written-by", metavar="NAME", help="For the card: who wrote the targets.")
@column_options
@database_option
def dataset(data: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Make a Hugging Face data set from what annotate, filter or synthesize wrote.

    Near-duplicates within a label are removed, and no story stands in two splits.
    A gold label in a row, or in a further FILE of corrections, overrules the model's.
    """
    summary = a3e.make_dataset(data, output, **options)
    say(summary)
    finish(summary.unreadable)
