"""The spatial-intuition study: which way does a verb point?"""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any, Unpack

from .errors import A3EError, RowError
from .evals import pages
from .evals import spatial as study
from .graphs.spatial import Graph, step_graph, trial_graph
from .models.model import Model
from .nodes.spatial import trials
from .nodes.spatial.trials import StudyContext
from .nodes.spatial.wording import Wording
from .prompts.loader import Prompts
from .runner.runner import Runner
from .runner.sources import Prepare, Source
from .runner.tasks import Task
from .schema import Item
from .settings import DEFAULT_DATABASE, ModelOptions, PathLike, Settings
from .stimuli import spatial as stimuli
from .stimuli.reading import open_text
from .stimuli.records import Record
from .store.database import Database
from .store.jobs import Call
from .store.outputs import open_outputs
from .store.runs import Run

log = logging.getLogger("a3e")

SMALL_TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
_UNSEEN_BY_THE_GRAPH = ("model", "arrow_check")
_TEXT_RENDERINGS = stimuli.RENDERINGS[:2]
_EXTENSIONS = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")


def run(
    output: PathLike | None = None,
    *,
    models: Sequence[str] = (),
    renderings: Sequence[str] = _TEXT_RENDERINGS,
    promptings: Sequence[str] = stimuli.PROMPTINGS[:2],
    layouts: Sequence[str] = stimuli.LAYOUTS[:1],
    verbs: str | None = None,
    orders: int = len(stimuli.ORDERS),
    retries: int = 2,
    prefill: bool = True,
    base_model: bool = False,
    judge: str | None = None,
    judge_url: str | None = None,
    **options: Unpack[ModelOptions],
) -> int:
    """Ask each model about each verb. Returns how many rows or conditions failed."""
    with Runner(call=Call.of("spatial run", locals()), settings=Settings.of(**options)) as runner:
        asker, chosen = _Asker(runner, models, prefill, base_model), stimuli.choose_verbs(verbs)
        plan = asker.plan(_conditions(renderings, layouts, promptings))
        if output:
            Path(output).mkdir(parents=True, exist_ok=True)
            runner.outputs.check(Path(output, "results.jsonl"))
        judging = None
        if judge or judge_url:
            if "analogy" not in promptings:
                raise A3EError("A judge labels analogies, so it needs --prompting analogy.")
            own = replace(runner.settings.for_judge(judge, judge_url), max_tokens=None)
            judging = runner.models.language_model(own, "judge:")
        runs: list[Run | None] = []
        for name, conditions in plan.items():
            model = asker.model(name)
            for condition in conditions:
                runs.append(done := asker.ask(model, condition, chosen, orders, retries, judging))
                if done and output:
                    _write(runner, done, Path(output, _file_name(model.chat.name, condition)))
            if not judging or judging.chat is not model.chat:
                runner.models.release(model)
        if not (finished := list(filter(None, runs))):
            raise A3EError("No condition could be run.")
        earlier = (str(each.id) for each in finished[:-1])
        if report_command := finished[-1].command_line("spatial", "report", *earlier):
            log.info("Next: %s", report_command)
        failed = sum(each.count_states()["failed"] for each in finished)
        return _unlabelled(finished) + runs.count(None) + failed


def validate(
    check: str = "endings",
    *,
    models: Sequence[str] = (),
    endings: Sequence[str] = (),
    layouts: Sequence[str] = stimuli.LAYOUTS,
    verbs: str | None = None,
    orders: int = 1,
    prefill: bool = True,
    base_model: bool = False,
    **options: Unpack[ModelOptions],
) -> list[Item]:
    """Score prompt endings by token probabilities, or check that a model can see the arrows."""
    with Runner(
        call=Call.of("spatial validate", locals()), settings=Settings.of(**options)
    ) as runner:
        asker, chosen = _Asker(runner, models, prefill, base_model), stimuli.choose_verbs(verbs)
        visual = check == "arrows"
        if base_model if visual else not prefill:
            raise A3EError(
                "Arrows need a chat model, and endings need a started answer (--prefill)."
            )
        rows: list[Item] = []
        for name in asker.model_names(visual=visual):
            model = asker.model(name)
            rows += (
                asker.arrows(model, layouts, orders)
                if visual
                else asker.endings(model, endings, chosen, orders)
            )
            runner.models.release(model)
        return rows


def label(
    data: str,
    output: PathLike | None = None,
    *,
    verbs: str | None = None,
    model: str | None = None,
    **options: Unpack[ModelOptions],
) -> int:
    """Give each analogy one of four types. Returns how many rows failed."""
    call, settings = Call.of("spatial label", locals()), Settings.of(model, **options)
    rows = _analogies(data, settings, stimuli.choose_verbs(verbs) if verbs else [])
    source = Path(f"run-{data}" if data.isdecimal() else data).absolute()
    path = Path(output) if output else source.with_name(f"{source.stem}.labelled.jsonl")
    if not settings.names_language_model:
        log.warning("%s is a poor judge; name a better one with --model.", SMALL_TEXT_MODEL)
        settings = replace(settings, model=SMALL_TEXT_MODEL)
    with Runner(settings, call) as runner:
        runner.outputs.check_rows(path)
        judge, prompts = runner.models.language_model(settings), Prompts(settings.prompts)
        context = StudyContext(judge, judge=(judge, prompts["spatial/label"]))
        task = _task("spatial labels", "", step_graph(trials.label), context, prompts, "label")
        done = runner.run(task, _source(data, rows, _analogy))
        counts = done.count_by("label")
        for name in stimuli.LABELS:
            log.info("%s", f"  {name:<24}{counts[(name,)]:>8,}")
        log.info("%s", summary := done.summary())
        _write(runner, done, path, named=bool(output))
        return summary.failed


def score(
    inputs: Sequence[str] = (),
    *,
    humans: bool = False,
    first_try: bool = False,
    human_analogies: Path | None = None,
    verbs: str | None = None,
    seed: int = 0,
    db: PathLike = DEFAULT_DATABASE,
) -> study.Scores:
    """Score responses against people's choices."""
    tables = [] if humans and not inputs else _tables_named(inputs, Path(db))
    material = study.gather(tables, stimuli.choose_verbs(verbs) if verbs else [], first_try)
    _add_human_labels(material, human_analogies)
    scores = study.score(material, seed)
    for warning in study.warnings_about(scores):
        log.warning("Warning: %s", warning)
    return scores


def report(
    inputs: Sequence[str], output: Path, *, export: Path | None = None, **options: Any
) -> None:
    """Write the paper's tables and figures for these inputs as one HTML page."""
    call = Call.of("spatial report", locals())
    pages.check_page(output)
    scores = score(inputs, **options)
    sections = study.report_sections(scores)
    with open_outputs(options.get("db"), call) as outputs:
        outputs.protect(*inputs, options.get("human_analogies"))
        outputs.check(output)
        outputs.write_text(output, study.report_page(scores, sections), named=True)
        if export:
            study.export_files(sections, export, outputs)


def survey(
    output: Path,
    *,
    verbs: str | None = None,
    consent: Path | None = None,
    db: PathLike | None = None,
) -> None:
    """Write the human study as one HTML page."""
    call, statement = Call.of("spatial survey", locals()), None
    pages.check_page(output)
    if consent:
        with open_text(consent) as file:
            if not (statement := file.read().strip()):
                raise A3EError(f"{consent} is empty.")
    with open_outputs(db, call) as outputs:
        outputs.protect(consent)
        outputs.check(output)
        outputs.write_text(
            output, study.survey_page(stimuli.choose_verbs(verbs), statement), named=True
        )


@dataclass(frozen=True)
class _Asker:
    runner: Runner
    models: Sequence[str]
    prefill: bool
    base_model: bool

    def model_names(self, *, visual: bool) -> list[str | None]:
        small = SMALL_VISION_MODEL if visual else SMALL_TEXT_MODEL
        return [*dict.fromkeys(self.models)] or [None if self.runner.settings.base_urls else small]

    def model(self, name: str | None) -> Model:
        return self.runner.models.language_model(replace(self.runner.settings, model=name))

    def plan(
        self, conditions: Iterator[stimuli.Condition]
    ) -> dict[str | None, list[stimuli.Condition]]:
        """Each model's conditions, with every prompt tried before any model is loaded."""
        plan: dict[str | None, list[stimuli.Condition]] = {}
        for condition in dict.fromkeys(conditions):
            visual = condition.rendering == "visual"
            if visual and self.base_model:
                raise A3EError(
                    "--base-model sends text only, so it cannot run the visual rendering."
                )
            wording = Wording.named(Prompts(self.runner.settings.prompts), _prompt_name(condition))
            wording.chat(stimuli.trials(condition, ["ran"], 1)[0])
            for name in self.model_names(visual=visual):
                plan.setdefault(name, []).append(condition)
        return plan

    def ask(
        self,
        model: Model,
        condition: stimuli.Condition,
        verbs: list[str],
        orders: int,
        retries: int,
        judge: Model | None,
    ) -> Run | None:
        common: Item = {"model": model.chat.name}
        if condition.layout:
            try:
                check = common["arrow_check"] = self._check_arrows(model, condition.layout)
            except RowError as error:
                log.warning("Skipping %s %s: %s.", model.chat.name, condition, error)
                return None
            warning = (
                "" if check["passed"] else " WARNING: its choices say nothing about direction."
            )
            log.info(
                "%s found %d of %d arrows.%s",
                model.chat.name,
                check["correct"],
                check["asked"],
                warning,
            )
        context, prompts = self._context(model, _prompt_name(condition))
        is_judged = judge and condition.prompting == "analogy"
        labeller = (judge, prompts["spatial/label"]) if judge and is_judged else None
        context = replace(context, retries=retries, judge=labeller)
        rows = [common | row for row in stimuli.trials(condition, verbs, orders)]
        done = self._run(_task("spatial", str(condition), trial_graph(), context, prompts), rows)
        for line in _validity_lines(_results_of(done)):
            log.info("%s", line)
        return done

    def arrows(self, model: Model, layouts: Sequence[str], orders: int) -> list[Item]:
        rows = []
        for layout in layouts:
            try:
                check = self._check_arrows(model, layout, orders)
            except RowError:
                # The cause has been shown, and a model that takes one image may pass the other.
                check = dict.fromkeys(("correct", "asked", "passed"))
            rows.append({"model": model.chat.name, "layout": layout} | check)
        return rows

    def endings(
        self, model: Model, given: Sequence[str], verbs: list[str], orders: int
    ) -> list[Item]:
        endings = list(dict.fromkeys(filter(None, map(str.strip, given)))) or trials.ENDINGS
        rows = [
            trial | {"ending": ending}
            for ending in endings
            for condition in (stimuli.Condition(each, "regular") for each in _TEXT_RENDERINGS)
            for trial in stimuli.trials(condition, verbs, orders)
        ]
        graph = step_graph(trials.weigh_ending)
        task = _task("spatial endings", "", graph, *self._context(model, "regular"), "validity")
        results = _results_of(self._run(task, rows))
        return [
            {"model": model.chat.name, "ending": each} | _means(results, each) for each in endings
        ]

    def _check_arrows(self, model: Model, layout: str, orders: int = 1) -> Item:
        """Ask for each arrow by its direction. Raises RowError if the model could not be asked."""
        rows = [
            {"rendering": "visual", "layout": layout, "options": options, "direction": direction}
            for options in (stimuli.options_for("visual", each) for each in stimuli.ORDERS[:orders])
            for direction in stimuli.DIRECTIONS
        ]
        done = self._run(
            _task("spatial arrows", layout, trial_graph(), *self._context(model, "arrows")), rows
        )
        if failure := next(done.results(failed=True), None):
            raise RowError(failure[1].fields["error"])
        correct = sum(row["choice"] == row["direction"] for row in _results_of(done))
        return {"correct": correct, "asked": len(rows), "passed": correct == len(rows)}

    def _context(self, model: Model, prompt: str) -> tuple[StudyContext, Prompts]:
        prompts = Prompts(self.runner.settings.prompts)
        return StudyContext(
            model, Wording.named(prompts, prompt), 0, self.prefill, self.base_model
        ), prompts

    def _run(self, task: Task, rows: list[Item]) -> Run:
        done = self.runner.run(task, _source(f"{len(rows)} prompts", rows, _trial))
        log.info("%s", done.summary())
        return done


def _task(
    kind: str,
    detail: str,
    graph: Graph,
    context: StudyContext,
    prompts: Prompts,
    missing: str = "response",
) -> Task:
    model, judge = context.model, context.judge and context.judge[0]
    manner = {"retries": context.retries, "prefill": context.prefill, "base_model": context.plain}
    return Task(
        kind=kind,
        name=f"{kind}: {model.chat.name} {detail}".strip(),
        model=model.chat.name,
        graph=graph,
        context=context,
        recipe=model.recipe | manner | {"prompts": prompts.hashes, "judge": judge and judge.recipe},
        identities=tuple(each.chat.identity for each in (model, judge) if each),
        failure=lambda cause: {missing: None, "status": "failed", "error": cause},
        parallel=model.settings.concurrency,
    )


def _source(name: str, rows: list[Item], prepare: Prepare) -> Source:
    return Source.listed(
        name, [Record.of(f"row {at}", row) for at, row in enumerate(rows, 1)], prepare
    )


def _conditions(
    renderings: Sequence[str], layouts: Sequence[str], promptings: Sequence[str]
) -> Iterator[stimuli.Condition]:
    for rendering in renderings:
        for layout in layouts if rendering == "visual" else [None]:
            yield from (stimuli.Condition(rendering, each, layout) for each in promptings)


def _write(runner: Runner, done: Run, path: Path, *, named: bool = False) -> None:
    others = (path.with_stem(f"{path.stem}__{number}") for number in count(2))
    written = runner.outputs.write_rows(path, done.lines, named=named, other_names=others)
    done.update(output=str(written.resolve()))


def _results_of(done: Run) -> list[Item]:
    return [row.fields | result.fields for row, result in done.results()]


def _unlabelled(runs: list[Run]) -> int:
    """Say which runs the judge left unfinished, and return how many analogies that is."""
    total = 0
    for each in runs:
        if causes := [row["label_error"] for row in _results_of(each) if "label_error" in row]:
            message = "%s analogies have no label (%s); `spatial label %d` tries them again."
            log.warning(message, f"{len(causes):,}", causes[0], each.id)
        total += len(causes)
    return total


def _tables_named(names: Sequence[str], database: Path) -> Iterator[stimuli.Table]:
    """With no names, the runs of the last `spatial run`."""
    if not names:
        yield from _stored(database, None)
    for name in dict.fromkeys(names):
        if name.isdecimal() and not Path(name).is_file():
            yield from _stored(database, int(name))
        else:
            yield from map(stimuli.read_table, _files_at(Path(name)))


def _stored(path: Path, number: int | None) -> list[stimuli.Table]:
    with Database(path, create=False) as database:
        runs = _last_study(database) if number is None else [Run.find(database, number)]
        return list(map(_table, runs))


def _last_study(database: Database) -> list[Run]:
    runs = [each for each in Run.all(database) if each.kind == "spatial"]
    if not runs:
        raise A3EError(f"{database.path} has no runs of `spatial run`. Name the files to read.")
    # A command whose prompts or model changed has older runs of the same names.
    return list({each.name: each for each in runs if each.job == runs[-1].job}.values())


def _table(done: Run) -> stimuli.Table:
    if done.kind not in ("spatial", "spatial labels"):
        raise A3EError(f"Run {done.id} ({done.name}) holds no spatial responses or labels.")
    if not done.is_finished:
        raise A3EError(f"Run {done.id} is unfinished. Resume it first.")
    rows = [(f"row {number}", row) for number, row in enumerate(_results_of(done), 1)]
    return stimuli.Table(f"run {done.id}", rows)


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(each for each in path.glob("[!.~]*") if each.suffix.lower() in _EXTENSIONS)
    if not found:
        raise A3EError(f"The folder {path} holds no {', '.join(_EXTENSIONS)} files.")
    return found


def _prompt_name(condition: stimuli.Condition) -> str:
    return f"visual-{condition.prompting}" if condition.layout else condition.prompting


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


def _trial(row: Item) -> Item:
    return {name: value for name, value in row.items() if name not in _UNSEEN_BY_THE_GRAPH}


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


def _analogies(name: str, settings: Settings, verbs: list[str]) -> list[Item]:
    if name == "human" and not Path(name).exists():
        return study.analogy_rows(stimuli.human_analogies())
    if name.lower().endswith(".txt"):
        return study.analogy_rows(stimuli.human_analogies(Path(name)))
    tables = _tables_named([name], settings.db or DEFAULT_DATABASE)
    return [row for table in tables for row in study.analogy_rows(table, verbs)]


def _analogy(row: Item) -> Item:
    if row.get("analogy") is None:
        raise RowError("there is no analogy")
    return {"analogy": str(row["analogy"])}


def _add_human_labels(material: study.Material, path: Path | None) -> None:
    if path:
        material.human_labels.clear()
        material.add_human_labels(stimuli.human_analogies(path))
    elif not material.human_labels and any(run.labels for run in material.runs):
        try:
            material.add_human_labels(stimuli.human_analogies())
        except A3EError as error:
            log.warning("Warning: labels are not compared with people's. %s", error)
