"""The work of the spatial commands that ask no model: score, kappa, report and survey."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from a3e.errors import A3EError
from a3e.evals import pages
from a3e.evals import spatial as study
from a3e.stimuli import open_text
from a3e.stimuli import spatial as stimuli

from ._spatial_files import tables_named


def print_scores(inputs: Sequence[str], options: Mapping[str, Any]) -> None:
    scores = _scores(inputs, options)
    of_humans = options["humans"] or not scores.runs
    if options["as_json"]:
        click.echo(json.dumps(scores.humans if of_humans else scores.runs, indent=2))
    else:
        yardstick, *others = study.human_tables(scores)
        sheets = [yardstick, *others] if of_humans else [*study.summary_tables(scores), yardstick]
        click.echo("\n\n".join(map(study.as_text, sheets)))


def write_report(inputs: Sequence[str], options: Mapping[str, Any]) -> None:
    output, folder = options["output"], options["export"]
    pages.check_page(
        output, protect=[*map(Path, inputs), options["db"], options["human_analogies"]]
    )
    scores = _scores(inputs, options)
    sections = study.report_sections(scores)
    _write(output, study.report_page(scores, sections))
    if folder:
        study.export_files(sections, folder, protect=list(map(Path, inputs)))
        click.echo(f"Wrote the tables and figures to {folder}", err=True)


def write_survey(output: Path, verbs: str | None, consent: Path | None) -> None:
    pages.check_page(output, protect=[consent])
    statement = None
    if consent:
        with open_text(consent) as file:
            statement = file.read().strip()
        if not statement:
            raise A3EError(f"{consent} is empty.")
    _write(output, study.survey_page(stimuli.choose_verbs(verbs), statement))


def print_kappa(files: Sequence[Path], as_json: bool) -> None:
    found = study.rater_agreement(list(map(stimuli.read_table, files)))
    rows = [["Cohen", " and ".join(each["raters"]), each["kappa"]] for each in found["cohen"]]
    rows.append(["Fleiss", "all", found["fleiss"]])
    caption = f"{found['items']:,} items; {found['left_out']:,} more lack a rater's label"
    table = pages.text_table(["measure", "raters", "kappa"], rows, caption, names=2)
    click.echo(json.dumps(found, indent=2) if as_json else table)


def _scores(inputs: Sequence[str], options: Mapping[str, Any]) -> study.Scores:
    verbs = stimuli.choose_verbs(options["verbs"]) if options["verbs"] else []
    tables = [] if options.get("humans") and not inputs else tables_named(inputs, options["db"])
    material = study.gather(tables, verbs, options["first_try"])
    _add_human_labels(material, options["human_analogies"])
    scores = study.score(material, options["seed"])
    for warning in study.warnings_about(scores):
        click.echo(f"Warning: {warning}", err=True)
    return scores


def _add_human_labels(material: study.Material, path: Path | None) -> None:
    if path:
        material.human_labels.clear()
        material.add_human_labels(stimuli.human_analogies(path))
    elif not material.human_labels and any(run.labels for run in material.runs):
        try:
            material.add_human_labels(stimuli.human_analogies())
        except A3EError as error:
            click.echo(f"Warning: labels are not compared with people's. {error}", err=True)


def _write(path: Path, page: str) -> None:
    pages.write_page(path, page)
    click.echo(f"Wrote {path}", err=True)
