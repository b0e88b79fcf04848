"""The commands of the spatial study."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

import a3e
from a3e.stimuli.spatial import design

from .options import (
    FILE,
    FOLDER,
    F,
    combined,
    database_option,
    encoding_option,
    finish,
    json_option,
    model_option,
    model_options,
    print_json,
    say,
    shared,
)


def _print(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result.as_json())
    else:
        click.echo(result)


def _several(flag: str, known: Sequence[str], default: int, help: str) -> Callable[[F], F]:
    """An option that may be repeated, whose default is the first few choices."""
    choices: dict[str, Any] = {"type": click.Choice(known), "default": known[:default]}
    return click.option(flag, f"{flag[2:]}s", multiple=True, help=help, **choices)


def _orders(default: int) -> Callable[[F], F]:
    help = "Option orders for each verb. Multiples of 4 are balanced."
    orders = click.IntRange(1, len(design.ORDERS))
    return click.option("--orders", type=orders, default=default, help=help)


_verbs = combined(
    click.option(
        "--verbs",
        help="A number of the study's verbs, verbs with commas, or a file.  [default: all 30]",
    ),
    encoding_option,
)
_form_verbs = combined(
    click.option("--verbs", help="A form's verbs in order, if its column titles do not name them."),
    encoding_option,
)
_subjects = combined(
    shared("--model", multiple=True, help="As in `annotate`; repeat it for several."),
    click.option("--base-model", is_flag=True, help="Send running text instead of a chat."),
    click.option(
        "--prefill/--no-prefill",
        default=True,
        help="Start the model's answer for it, where the server allows that.",
    ),
    _verbs,
)
_scoring = combined(
    click.argument("data", nargs=-1, metavar="[FILE | FOLDER | RUN]..."),
    click.option("--first-try", is_flag=True, help="Ignore retries, as the paper had none."),
    click.option(
        "--human-analogies",
        type=FILE,
        help="People's labelled analogies.  [default: Bueno et al.'s, downloaded when needed]",
    ),
    _form_verbs,
    click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the resampling."),
    database_option,
)


@click.group("spatial")
def command() -> None:
    """The spatial-intuition study: which way does a verb point?"""


@command.command()
@_subjects
@_several("--rendering", design.RENDERINGS, 2, "Words, arrows or pictures.")
@_several("--prompting", design.PROMPTINGS, 2, "What the model writes before it chooses.")
@_several("--layout", design.LAYOUTS, 1, "Whether a visual run sends four pictures or one.")
@_orders(len(design.ORDERS))
@click.option(
    "--retries",
    type=click.IntRange(0, design.MAX_RETRIES),
    default=2,
    help="How often an invalid answer is asked for again.",
)
@click.option("--judge", help="A model that labels the analogies in the same run.")
@click.option("--judge-url", help="The judge's own server. Its key is A3E_ANNOTATOR_API_KEY.")
@click.option("-o", "--output", type=FOLDER, default="spatial", help="The folder for the results.")
@model_options
def run(**options: Any) -> None:
    """Ask each model about each verb, in each rendering and prompting.

    Repeat --model, --rendering, --prompting or --layout to run several. Without --model or
    --base-url a small Hugging Face model answers, in this process.
    """
    say(study := a3e.spatial.run(progress=True, **options))
    finish(study.failed)


@command.command()
@click.argument("check", type=click.Choice(("endings", "arrows")), default="endings")
@_subjects
@click.option("--ending", "endings", multiple=True, help="[default: the paper's nine]")
@_several("--layout", design.LAYOUTS, 2, "Whether the arrows are in four pictures or one.")
@_orders(1)
@json_option
@model_options
def validate(as_json: bool, **options: Any) -> None:
    """Score prompt endings by token probabilities, or check that a model can see the arrows."""
    options |= {"progress": True, "metadata": {"as_json": as_json}}
    checks = a3e.spatial.validate(**options)
    _print(checks, as_json)
    finish(checks.failed)


@command.command()
@click.argument("data", metavar="FILE | RUN")
@click.option("-o", "--output", type=FILE, help="[default: <stem>.labelled.jsonl]")
@_form_verbs
@model_option
@model_options
def label(data: str, output: Path | None, **options: Any) -> None:
    """Give each analogy one of four types, with --model as the judge.

    Takes responses, survey answers, or any file with an `analogy` column. The word `human` stands
    for the analogies of Bueno et al.
    """
    say(done := a3e.spatial.label(data, output or bool(data) or None, progress=True, **options))
    finish(done.failed)


@command.command()
@click.argument("data", nargs=-1, required=True, metavar="(FILE | RUN)...")
@json_option
@encoding_option
@database_option
def kappa(as_json: bool, **options: Any) -> None:
    """Cohen's and Fleiss' kappa between label files, or between one file's label columns."""
    _print(a3e.spatial.kappa(**options), as_json)


@command.command()
@click.option("--humans", is_flag=True, help="Compare the human sets with each other instead.")
@json_option
@_scoring
def score(data: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Score responses against people's choices.

    Label files, survey files and forms' exports may stand among the inputs. With no input, the
    runs of the last `spatial run` are scored.
    """
    _print(a3e.spatial.score(data or None, **options), as_json)


@command.command()
@click.option("-o", "--output", type=FILE, help="[default: spatial-report.html]")
@click.option("--export", type=FOLDER, help="Also write each table and figure here, for a paper.")
@_scoring
def report(data: tuple[str, ...], output: Path | None, **options: Any) -> None:
    """Write the findings, and the paper's tables and figures for these inputs, as one HTML page."""
    click.echo(a3e.spatial.report(data or None, output or True, **options))


@command.command()
@click.option("-o", "--output", type=FILE, help="[default: spatial-survey.html]")
@_verbs
@click.option("--consent", type=FILE, help="A text file with your own consent statement.")
@database_option
def survey(output: Path | None, **options: Any) -> None:
    """Write the human study as one HTML page, which saves a file of answers."""
    a3e.spatial.survey(output or True, **options)
