"""`synthesize`."""

from pathlib import Path
from typing import Any

import click

import a3e

from .options import FILE, annotator_options, finish, say, shared

_MOST_ROUNDS = 20
_POSITIVE = click.IntRange(1)


@click.command()
@click.argument("data", type=FILE, metavar="FILE")
@click.option(
    "--label", "labels", multiple=True, metavar="LABEL", help="May be repeated.  [default: all six]"
)
@click.option("--count", type=_POSITIVE, help="Stop at this many accepted pairs.")
@click.option("--token-budget", type=_POSITIVE, help="Stop once this many tokens are spent.")
@click.option(
    "--per-label",
    type=_POSITIVE,
    help="Targets for each base and label.  [default: 1, or enough to reach --count]",
)
@click.option(
    "--rounds",
    type=click.IntRange(1, _MOST_ROUNDS),
    default=3,
    help="Attempts at each target, the first included.",
)
@click.option("--min-confidence", type=float, help="Accept only labels at least this probable.")
@click.option("--keep-unsure", is_flag=True, help="Also accept wanted labels that need review.")
@click.option(
    "-o", "--output", type=FILE, help="The accepted pairs.  [default: <stem>.synthesized.jsonl]"
)
@click.option("--rejected", type=FILE, help="All other rows.  [default: <output>.rejected.jsonl]")
@click.option("--card", type=FILE, help="The data set card.  [default: <output>.card.md]")
@click.option("--base-column", metavar="NAME", help="The column of the base story.")
@shared("--annotator-model", help="As --model, or `embedded`.  [default: the generator]")
@shared(
    "--annotator-base-url",
    multiple=True,
    metavar="URL",
    help="The annotator's own server. Its key is A3E_ANNOTATOR_API_KEY.",
)
@annotator_options
def synthesize(data: Path, output: Path | None, **options: Any) -> None:
    """Write a target for each base story in FILE and each label; judge and repair it.

    --model and --base-url name the generator, which also judges unless another annotator is named.
    The annotator never sees the wanted label. Repeating a command resumes it.
    """
    result = a3e.synthesize(data, output or True, progress=True, **options)
    say(result)
    finish(result.failed)


_temperature = next(each for each in synthesize.params if each.name == "temperature")
assert isinstance(_temperature, click.Option)
_temperature.help = "The generator's alone.  [default: 0.8]"
