"""Running every method on every model, each as a stored run over the same pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from a3e import graphs, stimuli, store
from a3e.errors import A3EError
from a3e.evals import labelling
from a3e.jsontext import digest
from a3e.schema import Annotation
from a3e.settings import Settings

from ._batching import begin_round, finish_round, usable_items
from ._job import command_line
from ._options import settings_from
from ._progress import run_with_progress

_EMBEDDED = "embedded"
_TIMED = "seconds_unaided"


async def run_entries(
    workspace: graphs.Workspace,
    name: str,
    cases: Sequence[labelling.Case],
    layout: labelling.Layout,
    options: Mapping[str, Any],
) -> list[labelling.Entry]:
    contestants = _contestants(options)
    begin_round(workspace, options, Path(name))
    # Every model is reached first, so that a wrong name is not found out hours into the run.
    pipelines = [await graphs.annotation_pipeline(workspace, each) for each in contestants]
    records = [case.record for case in cases if case.gold is not None]
    source = graphs.Source(
        name,
        digest([record.text for record in records]),
        records,
        lambda row: stimuli.pair_in(row, layout.columns)._asdict(),
    )
    asking = [p for p, s in zip(pipelines, contestants, strict=True) if s.names_language_model]
    await finish_round(workspace, asking, lambda: source, options)
    entries = []
    for settings, pipeline in zip(contestants, pipelines, strict=True):
        run = await _timed_run(workspace, pipeline, source)
        entries.append(_entry(cases, run, settings, _seconds(run)))
    _offer_retry(run, entries)
    return entries


def _contestants(options: Mapping[str, Any]) -> list[Settings]:
    named = [name.strip() for names in options["methods"] for name in names.split(",")] or ["a3e"]
    methods = dict.fromkeys(m for n in named for m in (graphs.METHODS if n == "all" else [n]))
    settings, contestants = settings_from(options), []
    if _EMBEDDED in methods:
        del methods[_EMBEDDED]
        if not methods and (options["models"] or options["base_urls"]):
            raise A3EError("--method embedded asks no language model. Add a method that does.")
        contestants.append(Settings(embedded=settings.embedded) if methods else settings)
        settings = replace(settings, embedded=settings.embedded if settings.cascade else None)
    models = dict.fromkeys(options["models"]) or [None]
    return contestants + [replace(settings, model=m, method=n) for m in models for n in methods]


def _entry(
    cases: Sequence[labelling.Case], run: store.Run, settings: Settings, seconds: float | None
) -> labelling.Entry:
    results = (Annotation.model_validate(row.outcome.result) for row in run.rows.settled())
    annotations = [None if case.gold is None else next(results) for case in cases]
    learnt = settings.cascade or not settings.names_language_model
    trained_on = labelling.trained_cases(cases, settings.embedded) if learnt else set()
    name = f"{_EMBEDDED} + {run.name}" if settings.cascade else run.name
    return labelling.Entry(name, annotations, trained_on, run.rows.usage(), seconds, run.id)


async def _timed_run(
    workspace: graphs.Workspace, pipeline: graphs.Pipeline, source: graphs.Source
) -> store.Run:
    """A run's time tells the method's speed only if none of its work came from the store."""
    assert workspace.cache
    keys = map(pipeline.key, usable_items(source))
    reused = workspace.cache.results(keys)
    run = await run_with_progress(workspace, pipeline, source)
    if not reused and workspace.spent_on[run.id]["calls"] >= run.rows.usage()["calls"]:
        run.update(record=run.record | {_TIMED: run.seconds})
    return run


def _seconds(run: store.Run) -> float | None:
    alike = [each for each in store.list_runs(run.database) if each.key == run.key]
    return next((each.record[_TIMED] for each in reversed(alike) if _TIMED in each.record), None)


def _offer_retry(run: store.Run, entries: Sequence[labelling.Entry]) -> None:
    if any(each and not each.label for entry in entries for each in entry.annotations):
        resume = command_line(click.get_current_context(), run.database.path, "resume", run.id)
        click.echo(f"Some rows failed. To try them again: {resume}", err=True)
