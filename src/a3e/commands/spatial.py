"""The commands of the spatial study."""

import json
from pathlib import Path
from typing import Any

import click

import a3e
from a3e.stimuli import spatial as stimuli

from .options import (
    FILE,
    FOLDER,
    combined,
    database_option,
    finish,
    json_option,
    model_option,
    model_options,
    print_json,
    shared,
)

_MOST_RETRIES = 10

_verbs_option = click.option(
    "--verbs",
    help="A number of the study's verbs, verbs with commas, or a file.  [default: all 30]",
)
_subject_options = combined(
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


@click.group("spatial")
def command() -> None:
    """The spatial-intuition study: which way does a verb point?"""


@command.command("run")
@_subject_options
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
@model_options
def run(**options: Any) -> None:
    """Ask each model about each verb, in each rendering and prompting.

    Repeat --model, --rendering, --prompting or --layout to run several. Without --model or
    --base-url a small Hugging Face model answers, in this process.
    """
    finish(a3e.spatial.run(progress=True, **options))


@command.command("validate")
@click.argument("check", type=click.Choice(("endings", "arrows")), default="endings")
@_subject_options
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
@json_option
@model_options
def validate(as_json: bool, **options: Any) -> None:
    """Score prompt endings by token probabilities, or check that a model can see the arrows."""
    from a3e.evals.tables import Table

    options |= {"progress": True, "metadata": {"as_json": as_json}}
    rows = a3e.spatial.validate(**options)
    if as_json:
        print_json(rows)
    else:
        click.echo(Table("", list(rows[0]), [list(row.values()) for row in rows], 2).text())
    finish(any(None in row.values() for row in rows))


@command.command("label")
@click.argument("data", metavar="FILE | RUN")
@click.option("-o", "--output", type=FILE, help="[default: <stem>.labelled.jsonl]")
@click.option("--verbs", help="A form's verbs in order, if its column titles do not name them.")
@model_option
@model_options
def label(**options: Any) -> None:
    """Give each analogy one of four types, with --model as the judge.

    Takes responses, survey answers, or any file with an `analogy` column. The word `human` stands
    for the analogies of Bueno et al.
    """
    finish(a3e.spatial.label(progress=True, **options))


@command.command("kappa")
@click.argument("files", nargs=-1, required=True, type=FILE)
@json_option
def kappa(files: tuple[Path, ...], as_json: bool) -> None:
    """Cohen's and Fleiss' kappa between label files, or between one file's label columns."""
    from a3e.evals import spatial as study
    from a3e.evals.tables import Table

    found = study.rater_agreement(list(map(stimuli.read_table, files)))
    rows = [["Cohen", " and ".join(each["raters"]), each["kappa"]] for each in found["cohen"]]
    rows.append(["Fleiss", "all", found["fleiss"]])
    caption = f"{found['items']:,} items; {found['left_out']:,} more lack a rater's label"
    table = Table(caption, ["measure", "raters", "kappa"], rows, 2).text()
    click.echo(json.dumps(found, indent=2) if as_json else table)


@command.command("score")
@_inputs
@click.option("--humans", is_flag=True, help="Compare the human sets with each other instead.")
@json_option
@_scoring_options
def score(inputs: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Score responses against people's choices.

    Label files, survey files and forms' exports may stand among the inputs. With no input, the
    runs of the last `spatial run` are scored.
    """
    from a3e.evals import spatial as study

    scores = a3e.spatial.score(inputs, **options)
    of_humans = options["humans"] or not scores.runs
    if as_json:
        click.echo(json.dumps(scores.humans if of_humans else scores.runs, indent=2))
    else:
        yardstick, *others = study.human_tables(scores)
        sheets = [yardstick, *others] if of_humans else [*study.summary_tables(scores), yardstick]
        click.echo("\n\n".join(map(study.as_text, sheets)))


@command.command("report")
@_inputs
@click.option("-o", "--output", type=FILE, default="spatial-report.html")
@click.option("--export", type=FOLDER, help="Also write CSV and LaTeX tables and SVG figures here.")
@_scoring_options
def report(inputs: tuple[str, ...], **options: Any) -> None:
    """Write the paper's tables and figures for these inputs as one HTML page."""
    a3e.spatial.report(inputs, **options)


@command.command("survey")
@click.option("-o", "--output", type=FILE, default="spatial-survey.html")
@_verbs_option
@click.option("--consent", type=FILE, help="A text file with your own consent statement.")
@database_option
def survey(**options: Any) -> None:
    """Write the human study as one HTML page, which saves a file of answers."""
    a3e.spatial.survey(**options)
