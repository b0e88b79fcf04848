"""The work of `spatial run`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import click

from a3e import graphs, store
from a3e.errors import A3EError, RowError
from a3e.models.model import Model
from a3e.nodes import spatial as steps
from a3e.prompts import Prompts
from a3e.schema import Item
from a3e.settings import Settings
from a3e.stimuli import spatial as stimuli

from . import SOME_FAILED
from . import _summary as summary
from ._job import command_line
from ._roles import annotator_settings
from ._spatial_asking import Study
from ._spatial_files import free_path, results_of, write_results


async def run_study(
    workspace: graphs.Workspace, settings: Settings, options: Mapping[str, Any]
) -> int:
    study, verbs = Study(workspace, settings, options), stimuli.choose_verbs(options["verbs"])
    plan = _plan(study)
    options["output"].mkdir(parents=True, exist_ok=True)
    store.check_destination(options["output"] / "results.jsonl")
    judge = await _judge(study)
    runs: list[store.Run | None] = []
    for name, conditions in plan.items():
        model = await study.model(name)
        runs += [await _run_condition(study, model, each, verbs, judge) for each in conditions]
        if not judge or judge.chat is not model.chat:
            await model.chat.close()
    if not (done := list(filter(None, runs))):
        raise A3EError("No condition could be run.")
    context, ids = click.get_current_context(), [run.id for run in done]
    summary.say(
        [f"Next: {command_line(context, done[0].database.path, 'spatial', 'report', *ids)}"]
    )
    return SOME_FAILED if _unlabelled(done) or None in runs else summary.exit_status(*done)


def _plan(study: Study) -> dict[str | None, list[stimuli.Condition]]:
    """Each model's conditions, with every prompt tried before any model is loaded."""
    plan: dict[str | None, list[stimuli.Condition]] = {}
    for condition in dict.fromkeys(_conditions(study.options)):
        visual = condition.rendering == "visual"
        if visual and study.options["base_model"]:
            raise A3EError("--base-model sends text only, so it cannot run the visual rendering.")
        wording = steps.Wording.named(Prompts(study.settings.prompts), _prompt_name(condition))
        wording.chat(stimuli.trials(condition, ["ran"], 1)[0])
        for name in dict.fromkeys(study.model_names(visual=visual)):
            plan.setdefault(name, []).append(condition)
    return plan


def _conditions(options: Mapping[str, Any]) -> Iterator[stimuli.Condition]:
    for rendering in options["renderings"]:
        for layout in options["layouts"] if rendering == "visual" else [None]:
            yield from (
                stimuli.Condition(rendering, each, layout) for each in options["promptings"]
            )


def _prompt_name(condition: stimuli.Condition) -> str:
    return f"visual-{condition.prompting}" if condition.layout else condition.prompting


async def _judge(study: Study) -> Model | None:
    name, url = study.options["judge"], study.options["judge_url"]
    if not (name or url):
        return None
    if "analogy" not in study.options["promptings"]:
        raise A3EError("A judge labels analogies, so it needs --prompting analogy.")
    settings = annotator_settings(study.settings, name, [url] if url else [])
    return await study.workspace.language_model(replace(settings, max_tokens=None), "judge:")


async def _run_condition(
    study: Study,
    model: Model,
    condition: stimuli.Condition,
    verbs: list[str],
    judge: Model | None,
) -> store.Run | None:
    common: Item = {"model": model.chat.name}
    try:
        if condition.layout:
            common["arrow_check"] = await _checked_arrows(study, model, condition.layout)
    except RowError as error:
        summary.say([f"Skipping {model.chat.name} {condition}: {error}."])
        return None
    asker, prompts = study.asker(model, _prompt_name(condition), study.options["retries"])
    judge = judge if condition.prompting == "analogy" else None
    pipeline = graphs.spatial.study_pipeline(
        f"spatial: {model.chat.name} {condition}", asker, prompts, judge
    )
    rows = [common | row for row in stimuli.trials(condition, verbs, study.options["orders"])]
    run = await study.carry_out(pipeline, rows)
    summary.say([*_validity_lines(results_of(run)), *summary.token_lines(run, study.workspace)])
    write_results(
        run, free_path(study.options["output"] / _file_name(model.chat.name, condition), run)
    )
    return run


async def _checked_arrows(study: Study, model: Model, layout: str) -> Item:
    check = await study.check_arrows(model, layout)
    warning = "" if check["passed"] else " WARNING: its choices say nothing about direction."
    found = f"{model.chat.name} found {check['correct']} of {check['asked']} arrows."
    summary.say([found + warning])
    return check


def _validity_lines(rows: list[Item]) -> Iterator[str]:
    if answered := [row for row in rows if row["status"] == "ok"]:
        first = sum(bool(row.get("rejected") or not row["choice"]) for row in answered)
        last = sum(not row["choice"] for row in answered)
        yield (
            f"Invalid: {first / len(answered):.1%} at the first try, {last / len(answered):.1%} in "
            f"the end. Taken from prose: {sum(row['from_prose'] for row in answered):,}."
        )


def _file_name(model: str, condition: stimuli.Condition) -> str:
    name = re.sub(r"[^\w.]+", "-", model).strip("-.")[-100:]
    rendering = "visual-composite" if condition.layout == "composite" else condition.rendering
    return f"{name}__{rendering}__{condition.prompting}.jsonl"


def _unlabelled(runs: list[store.Run]) -> int:
    """Say which runs the judge left unfinished, and return how many analogies that is."""
    total = 0
    for run in runs:
        if causes := [row["label_error"] for row in results_of(run) if "label_error" in row]:
            advice = f"`spatial label {run.id}` tries them again"
            summary.say([f"{len(causes):,} analogies have no label ({causes[0]}); {advice}."])
        total += len(causes)
    return total
