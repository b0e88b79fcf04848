"""The work of `eval`: what its files are, and what is said about them."""

import json
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from a3e import graphs, stimuli
from a3e.errors import A3EError
from a3e.evals import labelling, pages
from a3e.stimuli import datasets

from . import SOME_FAILED
from ._job import run_job
from ._options import settings_from

Options = Mapping[str, Any]
Files = Mapping[str, Sequence[labelling.Case]]

_ASK_FOR_A_RUN = ("methods", "models", "base_urls", "votes", "cascade", "batch_out", "batch_in")
_UNREADABLE_SHOWN = 3


def evaluate(paths: Sequence[Path], options: Options) -> None:
    layout = labelling.Layout.of(options)
    if options["report"]:
        batches = [options["batch_out"], *options["batch_in"]]
        pages.check_page(options["report"], protect=[*paths, options["db"], *batches])
    files = _read(paths, layout, options["dataset"])
    status = _report_unreadable(files)
    annotators = set[str]().union(*map(labelling.annotators_in, files.values()))
    if options["agreement"] or (len(files) > 1 and not annotators):
        sys.exit(status | _compare_people(files, layout, options))
    if annotators and not _asks_for_a_run(annotators):
        sys.exit(status | _score_annotated(files, layout, options))
    if len(files) > 1:
        raise A3EError("Methods run on one file at a time. To score annotated files, name none.")
    ((name, cases),) = files.items()
    layout.check_gold(name, cases)
    labelling.is_binary(cases)

    async def work(workspace: graphs.Workspace) -> int:
        from ._contest import run_entries  # Scoring a file has no need of LangGraph.

        entries = await run_entries(workspace, name, cases, layout, options)
        return status | _present(name, cases, entries, options)

    run_job(settings_from(options), work)


def _asks_for_a_run(annotators: Collection[str] = ()) -> bool:
    """A model left in the environment does not turn scoring a file into paying for a run."""
    context = click.get_current_context()
    sources = set(map(context.get_parameter_source, _ASK_FOR_A_RUN))
    # The fitted model that made the annotations is named only to tell what it was trained on.
    if (fitted := context.params["embedded"]) and f"embedded:{fitted.name}" not in annotators:
        sources.add(context.get_parameter_source("embedded"))
    return ParameterSource.COMMANDLINE in sources or "resuming" in context.meta


def _read(paths: Sequence[Path], layout: labelling.Layout, dataset: str | None) -> Files:
    if not (paths or dataset):
        raise click.UsageError("Give a FILE with gold labels, or --dataset NAME.")
    if len(set(paths)) < len(paths):
        raise A3EError("A file is named twice.")
    if dataset:
        copies: Sequence[Path | None] = paths or (None,)
        records = {str(copy or dataset): datasets.read_dataset(dataset, copy) for copy in copies}
    else:
        records = {str(path): stimuli.read_records(path, layout.columns) for path in paths}
    return {name: list(layout.cases(name, rows)) for name, rows in records.items()}


def _report_unreadable(files: Files) -> int:
    faults = [
        f"  {name}, {case.record.place}: {case.record.error}"
        for name, cases in files.items()
        for case in cases
        if case.record.error
    ]
    if faults:
        heading = f"Rows that cannot be read, and so have no gold label: {len(faults):,}"
        click.echo("\n".join([heading, *faults[:_UNREADABLE_SHOWN]]), err=True)
    return SOME_FAILED if faults else 0


def _compare_people(files: Files, layout: labelling.Layout, options: Options) -> int:
    if len(files) < 2 or options["report"] or _asks_for_a_run():
        raise A3EError(
            "Agreement takes two or more files of labels, and no method, model or --report. "
            "To run a method, give one file."
        )
    for name, cases in files.items():
        layout.check_gold(name, cases)
    agreement = labelling.measure_agreement(files)
    as_text = labelling.agreement_table(agreement).text()
    click.echo(json.dumps(agreement, indent=2) if options["as_json"] else as_text)
    return 0


def _score_annotated(files: Files, layout: labelling.Layout, options: Options) -> int:
    name = ", ".join(files)
    cases, entries = labelling.join_files(files)
    layout.check_gold(name, cases)
    click.echo(f"Scoring the annotations in {', '.join(entries)} as they stand.", err=True)
    for entry in entries.values():
        labelling.leave_out_trained(cases, entry, options["embedded"])
    return _present(name, cases, list(entries.values()), options)


def _present(
    name: str, cases: Sequence[labelling.Case], entries: Sequence[labelling.Entry], options: Options
) -> int:
    scores = labelling.score_entries(cases, entries, options["seed"], options["dataset"])
    notes = list(labelling.score_notes(cases, scores, options["dataset"]))
    if options["as_json"]:
        click.echo(json.dumps(scores, indent=2))
    else:
        click.echo("\n\n".join(table.text() for table in labelling.all_tables(scores)))
    for note in notes:
        click.echo(note, err=True)
    if options["report"]:
        view = labelling.View(options["limit"], options["sample"], options["seed"])
        page = labelling.report_page(name, cases, entries, scores, notes, view)
        pages.write_page(options["report"], page)
        click.echo(f"Wrote {options['report']}", err=True)
    return SOME_FAILED if any(score["failed"] for score in scores) else 0
