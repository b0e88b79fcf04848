"""The work of `spatial label`."""

from dataclasses import replace
from pathlib import Path

from a3e import graphs
from a3e.errors import RowError
from a3e.evals import spatial as study
from a3e.prompts import Prompts
from a3e.schema import Item
from a3e.settings import DEFAULT_DATABASE, Settings
from a3e.stimuli import spatial as stimuli

from . import _summary as summary
from ._output import check_outputs
from ._progress import run_with_progress
from ._spatial_asking import SMALL_TEXT_MODEL
from ._spatial_files import free_path, tables_named, write_results


async def label_source(
    workspace: graphs.Workspace,
    settings: Settings,
    name: str,
    output: Path | None,
    verbs: str | None,
) -> int:
    rows = _rows(name, settings, stimuli.choose_verbs(verbs) if verbs else [])
    source = Path(f"run-{name}" if name.isdecimal() else name).absolute()
    check_outputs(source, settings, output)
    if not settings.names_language_model:
        summary.say([f"{SMALL_TEXT_MODEL} is a poor judge; name a better one with --model."])
        settings = replace(settings, model=SMALL_TEXT_MODEL)
    pipeline = graphs.spatial.label_pipeline(
        await workspace.language_model(settings), Prompts(settings.prompts)
    )
    listed = graphs.listed_source(name, rows, _analogy)
    run = await run_with_progress(workspace, pipeline, listed, field=None)
    counts = run.rows.count_by("label")
    summary.say(f"  {label:<24}{counts[(label,)]:>8,}" for label in stimuli.LABELS)
    summary.say([*summary.failure_lines(run), *summary.token_lines(run, workspace)])
    write_results(run, output or free_path(source.with_name(f"{source.stem}.labelled.jsonl"), run))
    return summary.exit_status(run)


def _rows(name: str, settings: Settings, verbs: list[str]) -> list[Item]:
    if name == "human" and not Path(name).exists():
        return study.analogy_rows(stimuli.human_analogies())
    if name.lower().endswith(".txt"):
        return study.analogy_rows(stimuli.human_analogies(Path(name)))
    tables = tables_named([name], settings.db or DEFAULT_DATABASE)
    return [row for table in tables for row in study.analogy_rows(table, verbs)]


def _analogy(row: Item) -> Item:
    if row.get("analogy") is None:
        raise RowError("there is no analogy")
    return {"analogy": str(row["analogy"])}
