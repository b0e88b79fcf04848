"""What the commands share: options named as the library's arguments, and ways to print."""

import dataclasses
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click
from click.core import ParameterSource

from a3e.settings import DEFAULT_DATABASE, Settings

F = TypeVar("F", bound=Callable[..., Any])

SOME_FAILED = 1
FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
PATH = click.Path(allow_dash=True, path_type=Path)
RUN = click.IntRange(1, 2**62)


def say(message: object) -> None:
    """Print on stderr. A command that the message suggests is spelt as this one was started."""
    text, program = str(message), Path(sys.argv[0]).name
    if program in ("cli.py", "__main__.py"):
        launcher = f"python {'-m a3e' if program == '__main__.py' else sys.argv[0]}"
        text = re.sub(r"(?<=: )a3e(?= [a-z])", lambda _: launcher, text)
    if text:
        click.echo(text, err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=_as_json))


def _as_json(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return vars(value)
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def finish(failed: object) -> NoReturn:
    """Exit with the status that says whether some rows failed."""
    sys.exit(SOME_FAILED if failed else 0)


def was_typed(name: str) -> bool:
    """Whether the option is on the command line, and not a default or from the environment."""
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def shared(flag: str, *names: str, **details: Any) -> Callable[[F], F]:
    """An option that can also be set as A3E_<NAME>."""
    variable = f"A3E_{flag.partition('/')[0].removeprefix('--').replace('-', '_').upper()}"
    return click.option(flag, *names, envvar=variable, **details)


def combined(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def _json_object(context: click.Context, option: click.Parameter, text: str | None) -> object:
    try:
        value = text and json.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"it is not JSON ({error}).") from None
    if text and not isinstance(value, dict):
        raise click.BadParameter('it must be a JSON object, such as {"top_k": 20}.')
    return value or None


database_option = shared(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    default=DEFAULT_DATABASE,
    help="Where runs, replies and the hashes of outputs are stored.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
connection_options = combined(
    shared(
        "--base-url",
        multiple=True,
        metavar="URL",
        help="An OpenAI-compatible server; repeat it for replicas. Its key is A3E_API_KEY.",
    ),
    shared("--concurrency", default=Settings.concurrency, help="Requests in flight."),
    shared(
        "--timeout", type=float, default=Settings.timeout, help="Seconds that a request may take."
    ),
    shared(
        "--patience",
        type=float,
        default=Settings.patience,
        help="Seconds that a server may stay down before the run pauses.",
    ),
)
model_option = shared(
    "--model",
    help="A model of the server; openai:NAME, azure:DEPLOYMENT or hf:NAME; or a Hugging Face name "
    "or folder, to run in this process.",
)
model_options = combined(
    connection_options,
    shared("--prompts", type=FOLDER, help="A folder of templates that override the built-in ones."),
    shared("--temperature", type=click.FloatRange(0), help="[default: 0; 0.7 with --votes]"),
    shared("--seed", default=Settings.seed, help="Seeds all sampling."),
    shared("--max-tokens", type=int, help="The limit for each reply.  [default: set by each step]"),
    shared(
        "--extra-body", metavar="JSON", callback=_json_object, help="More fields for each request."
    ),
    shared(
        "--thinking/--no-thinking", default=None, help="Whether a reasoning model thinks first."
    ),
    database_option,
    click.option("--fresh", is_flag=True, help="Retire all that is stored from this model."),
)
"""The library's ModelOptions, apart from batch files."""
embedded_option = shared("--embedded", type=PATH, help="An embedded model made by `fit`.")
judge_options = combined(
    shared("--votes", default=Settings.votes, help="Sample this many annotations of each pair."),
    embedded_option,
    shared("--cascade", is_flag=True, help="Ask --model only where the embedded model is unsure."),
    model_options,
)
"""The library's JudgeOptions."""
annotator_options = combined(
    model_option,
    shared("--method", default=Settings.method, help="How a language model is asked."),
    judge_options,
)
batch_options = combined(
    click.option(
        "--batch-out",
        type=FILE,
        help="Call no model: write the pending requests here, in OpenAI's batch format.",
    ),
    click.option(
        "--batch-in",
        type=FILE,
        multiple=True,
        help="First take in a batch's results. May be repeated.",
    ),
)
encoding_option = click.option(
    "--encoding", metavar="NAME", help="[default: UTF-8 for JSON; guessed for a text table]"
)
column_options = combined(
    click.option("--base-column", metavar="NAME", help="The column of the base story."),
    click.option(
        "--target-column",
        metavar="NAME[=LABEL]",
        multiple=True,
        callback=lambda _, __, names: names if len(names) > 1 else next(iter(names), None),
        help="The column of the target story, or of a list of targets. May be repeated. "
        "LABEL is the gold of that column's pairs.",
    ),
    click.option(
        "--answer-column",
        metavar="NAME",
        help="The column that gives the right target, by number, letter or text.",
    ),
    click.option(
        "--answers-from",
        type=click.IntRange(0, 1),
        metavar="0|1",
        help="The number of the first target, where the answers leave it open.",
    ),
    click.option(
        "--gold-column",
        metavar="NAME",
        help="[default: the first of ground_truth, gold, gold_label, label, is_analogy]",
    ),
    click.option(
        "--gold-at-least",
        type=float,
        metavar="N",
        help="Read a numeric gold column, such as votes, as yes from N up.",
    ),
    encoding_option,
)
"""The library's LayoutOptions."""
