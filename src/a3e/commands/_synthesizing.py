"""The work of `synthesize`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from a3e import graphs, store
from a3e.graphs import synthesis
from a3e.nodes import Sieve
from a3e.schema import Item, Label
from a3e.settings import Settings

from . import _summary as summary
from ._data_set import DataSetFiles
from ._progress import run_with_progress
from ._roles import annotator_settings, generator_settings


async def synthesize_file(
    workspace: graphs.Workspace, settings: Settings, file: Path, options: Mapping[str, Any]
) -> int:
    writing = generator_settings(settings)
    judging = annotator_settings(
        settings, options["annotator_model"], options["annotator_base_urls"]
    )
    sieve = Sieve.of(
        judging, options["labels"] or Label, options["min_confidence"], options["keep_unsure"]
    )
    labels = [label for label in Label if label in sieve.wanted]
    plan = synthesis.Plan(labels, options["base_column"], options["per_label"], options["count"])
    limits = synthesis.Limits(options["rounds"], options["count"], options["token_budget"])
    bases = await synthesis.read_bases(workspace, file, plan)

    generator = await workspace.language_model(writing, role="generator:")
    annotator = await graphs.annotation_pipeline(workspace, judging)
    pipeline = synthesis.synthesis_pipeline(generator, annotator, sieve, limits.rounds)
    files = DataSetFiles.choose(file, settings, options, pipeline.fingerprint)

    run = await _run_to_limits(workspace, pipeline, plan.source(bases, pipeline), limits)
    summary.say(_report_lines(run.record["synthesis"]))
    summary.say(summary.failure_lines(run))
    summary.say(summary.token_lines(run, workspace))
    files.write(run)
    return summary.exit_status(run)


async def _run_to_limits(
    workspace: graphs.Workspace,
    pipeline: graphs.Pipeline,
    source: graphs.Source,
    limits: synthesis.Limits,
) -> store.Run:
    assert workspace.cache
    ledger = synthesis.Ledger(workspace.cache, limits)
    run = await run_with_progress(
        workspace,
        pipeline,
        replace(source, schedule=ledger.schedule),
        field=None,
        on_reached=lambda run, _, through: ledger.book(run, through),
    )
    if surplus := run.rows.set_aside(after=ledger.position):
        summary.say([f"{surplus:,} finished rows lie past the limit; a higher one reuses them."])
    report = synthesis.report_on(run) | {
        "count": limits.count,
        "token_budget": limits.tokens,
        "stopped_by": ledger.limit_reached,
        "recipe": pipeline.fingerprint,
    }
    run.update(record=run.record | {"synthesis": report})
    return run


def _report_lines(report: Item) -> Iterator[str]:
    outcomes = report["outcomes"]
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    yield f"{sum(outcomes.values()):,} rows: {counts}"
    for label, counted in report["labels"].items():
        yield f"  {label:<18}{counted['accepted']:>8,} of {sum(counted.values()):,}"
    for each in report["rounds"]:
        accepted, attempts = each["accepted"], each["attempts"]
        yield f"Round {each['round']}: {accepted:,} of {attempts:,} ({accepted / attempts:.0%})"
    if report["tokens_per_accepted"]:
        yield f"{report['tokens_per_accepted']:,} tokens per accepted pair."
    if report["stopped_by"]:
        yield f"Stopped at the {report['stopped_by']}."
    elif report["count"]:
        yield f"The bases ran out before --count {report['count']}. Raise --per-label or --rounds."
    if outcomes["undecided"]:
        yield "The annotator was unsure of the undecided; see --keep-unsure."
