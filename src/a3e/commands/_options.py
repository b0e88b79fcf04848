"""Options that several commands share. Each can also be set as A3E_<NAME>."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from a3e.settings import DEFAULT_DATABASE, Settings

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def shared(flag: str, *names: str, **details: Any) -> Callable[[F], F]:
    variable = f"A3E_{flag.removeprefix('--').replace('-', '_').upper()}"
    return click.option(flag, *names, envvar=variable, **details)


def combined(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def settings_from(options: Mapping[str, Any], **changes: Any) -> Settings:
    names = {field.name for field in fields(Settings)}
    return Settings(**{name: options[name] for name in names & options.keys()} | changes)


database_option = shared(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    default=DEFAULT_DATABASE,
    help="Where runs and replies are stored.",
)
connection_options = combined(
    shared(
        "--base-url",
        "base_urls",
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
    "--model", help="A model of the server, openai:NAME, or a Hugging Face name or folder."
)
job_options = combined(
    connection_options,
    shared("--prompts", type=FOLDER, help="A folder of templates that override the built-in ones."),
    shared("--temperature", type=click.FloatRange(0), help="[default: 0; 0.7 with --votes]"),
    shared("--seed", default=Settings.seed, help="Seeds all sampling."),
    shared("--max-tokens", type=int, help="The limit for each reply.  [default: set by each step]"),
    database_option,
    click.option("--fresh", is_flag=True, help="Ignore stored replies and results."),
)
"""What every command that asks a model takes, beside the model's name."""
method_option = shared("--method", default=Settings.method, help="How a language model is asked.")
judging_options = combined(
    shared("--votes", default=Settings.votes, help="Sample this many annotations of each pair."),
    shared("--embedded", type=click.Path(path_type=Path), help="An embedded model made by `fit`."),
    shared("--cascade", is_flag=True, help="Ask --model only where the embedded model is unsure."),
)
annotator_options = combined(model_option, method_option, judging_options, job_options)
column_options = combined(
    click.option("--base-column", metavar="NAME", help="The column of the base story."),
    click.option("--target-column", metavar="NAME", help="The column of the target story."),
)
