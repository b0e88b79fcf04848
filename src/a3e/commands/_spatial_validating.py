"""The work of `spatial validate`."""

import json
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import click

from a3e import graphs
from a3e.errors import A3EError, RowError
from a3e.evals import pages
from a3e.models.model import Model
from a3e.nodes import spatial as steps
from a3e.schema import Item
from a3e.settings import Settings
from a3e.stimuli import spatial as stimuli

from . import SOME_FAILED
from ._spatial_asking import Study
from ._spatial_files import results_of

_TEXT_RENDERINGS = stimuli.RENDERINGS[:2]


async def validate_models(
    workspace: graphs.Workspace, settings: Settings, options: Mapping[str, Any]
) -> int:
    study, verbs = Study(workspace, settings, options), stimuli.choose_verbs(options["verbs"])
    visual = options["check"] == "arrows"
    if options["base_model"] if visual else not options["prefill"]:
        raise A3EError("Arrows need a chat model, and endings need a started answer (--prefill).")
    rows: list[Item] = []
    for name in dict.fromkeys(study.model_names(visual=visual)):
        model = await study.model(name)
        rows += await (_arrows(study, model) if visual else _endings(study, model, verbs))
        await model.chat.close()
    table = pages.text_table(list(rows[0]), [list(row.values()) for row in rows], names=2)
    click.echo(json.dumps(rows, indent=2) if options["as_json"] else table)
    return SOME_FAILED if any(None in row.values() for row in rows) else 0


async def _arrows(study: Study, model: Model) -> list[Item]:
    rows = []
    for layout in study.options["layouts"]:
        try:
            check = await study.check_arrows(model, layout, study.options["orders"])
        except RowError:
            # The cause has been shown, and a model that takes one image may still pass the other.
            check = dict.fromkeys(("correct", "asked", "passed"))
        rows.append({"model": model.chat.name, "layout": layout} | check)
    return rows


async def _endings(study: Study, model: Model, verbs: list[str]) -> list[Item]:
    endings = (
        list(dict.fromkeys(filter(None, map(str.strip, study.options["endings"])))) or steps.ENDINGS
    )
    trials = [
        trial | {"ending": ending}
        for ending in endings
        for condition in (stimuli.Condition(each, "regular") for each in _TEXT_RENDERINGS)
        for trial in stimuli.trials(condition, verbs, study.options["orders"])
    ]
    run = await study.carry_out(
        graphs.spatial.validity_pipeline(*study.asker(model, "regular")), trials
    )
    results = results_of(run)
    return [{"model": model.chat.name, "ending": each} | _means(results, each) for each in endings]


def _means(results: list[Item], ending: str) -> Item:
    means = {
        rendering: _mean(
            [r["validity"] for r in results if (r["ending"], r["rendering"]) == (ending, rendering)]
        )
        for rendering in _TEXT_RENDERINGS
    }
    return means | {"average": _mean(list(means.values()))}


def _mean(values: list[Any]) -> float | None:
    return None if None in values else fmean(values)
