from pathlib import Path
from typing import Any

import click

from ._job import run_job
from ._options import FILE, annotator_options, settings_from, shared

GENERATOR_TEMPERATURE = 0.8
_MOST_ROUNDS = 20
_POSITIVE = click.IntRange(1)


@click.command("synthesize")
@click.argument("file", type=FILE)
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
    "annotator_base_urls",
    multiple=True,
    metavar="URL",
    help="The annotator's own server. Its key is A3E_ANNOTATOR_API_KEY.",
)
@annotator_options
def command(file: Path, **options: Any) -> None:
    """Write a target for each base story in FILE and each label; judge and repair it.

    --model and --base-url name the generator, which also judges unless another annotator is named.
    The annotator never sees the wanted label. Repeating a command resumes it.
    """
    from ._synthesizing import synthesize_file

    settings = settings_from(options)
    run_job(settings, lambda workspace: synthesize_file(workspace, settings, file, options))


_temperature = next(each for each in command.params if each.name == "temperature")
assert isinstance(_temperature, click.Option)
_temperature.help = f"The generator's alone.  [default: {GENERATOR_TEMPERATURE}]"
