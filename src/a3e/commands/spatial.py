from pathlib import Path
from typing import Any

import click

from a3e.stimuli import spatial as stimuli

from ._job import run_job
from ._options import (
    FILE,
    FOLDER,
    combined,
    database_option,
    job_options,
    model_option,
    settings_from,
    shared,
)

_MOST_RETRIES = 10

_verbs_option = click.option(
    "--verbs",
    help="A number of the study's verbs, verbs with commas, or a file.  [default: all 30]",
)
_model_options = combined(
    shared("--model", "models", multiple=True, help="As in `annotate`; repeat it for several."),
    click.option("--base-model", is_flag=True, help="Send running text instead of a chat."),
    click.option(
        "--prefill/--no-prefill",
        default=True,
        help="Start the model's answer for it, where the server allows that.",
    ),
)
_inputs = click.argument("inputs", nargs=-1, metavar="[FILE | FOLDER | RUN]...")
_scoring_options = combined(
    click.option("--first-try", is_flag=True, help="Ignore retries, as the paper had none."),
    click.option(
        "--human-analogies",
        type=FILE,
        help="People's labelled analogies.  [default: Bueno et al.'s, downloaded when needed]",
    ),
    click.option("--verbs", help="A form's verbs in order, if its column titles do not name them."),
    click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the resampling."),
    database_option,
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")


@click.group("spatial")
def command() -> None:
    """The spatial-intuition study: which way does a verb point?"""


@command.command("run")
@_model_options
@click.option(
    "--rendering",
    "renderings",
    type=click.Choice(stimuli.RENDERINGS),
    multiple=True,
    default=stimuli.RENDERINGS[:2],
)
@click.option(
    "--prompting",
    "promptings",
    type=click.Choice(stimuli.PROMPTINGS),
    multiple=True,
    default=stimuli.PROMPTINGS[:2],
)
@click.option(
    "--layout",
    "layouts",
    type=click.Choice(stimuli.LAYOUTS),
    multiple=True,
    default=stimuli.LAYOUTS[:1],
    help="Whether a visual run sends four pictures or one.",
)
@_verbs_option
@click.option(
    "--orders",
    type=click.IntRange(1, len(stimuli.ORDERS)),
    default=len(stimuli.ORDERS),
    help="Option orders for each verb. Multiples of 4 are balanced.",
)
@click.option(
    "--retries",
    type=click.IntRange(0, _MOST_RETRIES),
    default=2,
    help="How often an invalid answer is asked for again.",
)
@click.option("--judge", help="A model that labels the analogies in the same run.")
@click.option(
    "--judge-url", help="The judge's server, if another. Its key is A3E_ANNOTATOR_API_KEY."
)
@click.option("-o", "--output", type=FOLDER, default="spatial", help="The folder for the results.")
@job_options
def run(**options: Any) -> None:
    """Ask each model about each verb, in each rendering and prompting.

    Repeat --model, --rendering, --prompting or --layout to run several. Without --model or
    --base-url a small Hugging Face model answers, in this process.
    """
    from ._spatial_running import run_study

    settings = settings_from(options)
    run_job(settings, lambda workspace: run_study(workspace, settings, options))


@command.command("validate")
@click.argument("check", type=click.Choice(("endings", "arrows")), default="endings")
@_model_options
@click.option("--ending", "endings", multiple=True, help="[default: the paper's nine]")
@click.option(
    "--layout",
    "layouts",
    type=click.Choice(stimuli.LAYOUTS),
    multiple=True,
    default=stimuli.LAYOUTS,
)
@_verbs_option
@click.option(
    "--orders", type=click.IntRange(1, len(stimuli.ORDERS)), default=1, help="Option orders."
)
@_json_option
@job_options
def validate(**options: Any) -> None:
    """Score prompt endings by token probabilities, or check that a model can see the arrows."""
    from ._spatial_validating import validate_models

    settings = settings_from(options)
    run_job(settings, lambda workspace: validate_models(workspace, settings, options))


@command.command("label")
@click.argument("source", metavar="FILE | RUN")
@click.option("-o", "--output", type=FILE, help="[default: <stem>.labelled.jsonl]")
@click.option("--verbs", help="A form's verbs in order, if its column titles do not name them.")
@model_option
@job_options
def label(source: str, output: Path | None, **options: Any) -> None:
    """Give each analogy one of four types, with --model as the judge.

    Takes responses, survey answers, or any file with an `analogy` column. The word `human` stands
    for the analogies of Bueno et al.
    """
    from ._spatial_labelling import label_source

    settings = settings_from(options)
    run_job(settings, lambda space: label_source(space, settings, source, output, options["verbs"]))


@command.command("kappa")
@click.argument("files", nargs=-1, required=True, type=FILE)
@_json_option
def kappa(files: tuple[Path, ...], as_json: bool) -> None:
    """Cohen's and Fleiss' kappa between label files, or between one file's label columns."""
    from ._spatial_scoring import print_kappa

    print_kappa(files, as_json)


@command.command("score")
@_inputs
@click.option("--humans", is_flag=True, help="Compare the human sets with each other instead.")
@_json_option
@_scoring_options
def score(inputs: tuple[str, ...], **options: Any) -> None:
    """Score responses against people's choices.

    Label files, survey files and forms' exports may stand among the inputs. With no input, the
    runs of the last `spatial run` are scored.
    """
    from ._spatial_scoring import print_scores

    print_scores(inputs, options)


@command.command("report")
@_inputs
@click.option("-o", "--output", type=FILE, default="spatial-report.html")
@click.option("--export", type=FOLDER, help="Also write CSV and LaTeX tables and SVG figures here.")
@_scoring_options
def report(inputs: tuple[str, ...], **options: Any) -> None:
    """Write the paper's tables and figures for these inputs as one HTML page."""
    from ._spatial_scoring import write_report

    write_report(inputs, options)


@command.command("survey")
@click.option("-o", "--output", type=FILE, default="spatial-survey.html")
@_verbs_option
@click.option("--consent", type=FILE, help="A text file with your own consent statement.")
def survey(output: Path, verbs: str | None, consent: Path | None) -> None:
    """Write the human study as one HTML page, which saves a file of answers."""
    from ._spatial_scoring import write_survey

    write_survey(output, verbs, consent)
