"""Asking models the spatial study's questions: trials, the checks before them, and labels."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Any

from a3e.errors import A3EError, RowError
from a3e.evals.spatial.results import ArrowCheck, EndingCheck, Labelling, Study, StudyRun
from a3e.graphs.batching import ItemGraph
from a3e.graphs.spatial import step_graph, trial_graph
from a3e.models.model import Model
from a3e.nodes.spatial import trials
from a3e.nodes.spatial.template import ChatTemplate
from a3e.nodes.spatial.trials import StudyContext
from a3e.prompts.loader import Prompts
from a3e.schema import Item
from a3e.settings import as_tuple
from a3e.stimuli.records import Record
from a3e.stimuli.spatial import design
from a3e.stimuli.spatial.design import Condition
from a3e.stimuli.spatial.inputs import rows_in
from a3e.store.runs import Run

from .runner import Runner
from .tasks import Prepare, Source, Task

log = logging.getLogger("a3e")

SMALL_TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
_UNSEEN_BY_THE_GRAPH = ("model", "arrow_check")


@dataclass(frozen=True)
class Experiment:
    """The models of one job, and how they are asked. `a3e.spatial.run` explains the fields."""

    runner: Runner
    model: Any
    verbs: list[str]
    orders: int
    prefill: bool
    base_model: bool
    retries: int = 0

    def __post_init__(self) -> None:
        for name, least, most in (
            ("orders", 1, len(design.ORDERS)),
            ("retries", 0, design.MAX_RETRIES),
        ):
            if getattr(self, name) not in range(least, most + 1):
                raise A3EError(f"{name} must be from {least} to {most}, not {getattr(self, name)}.")

    def run(
        self, conditions: list[Condition], judge: tuple[Any, str | None], folder: Path | None
    ) -> Study:
        """`judge` is a model and an address, either or both of which may be None."""
        plan, study = self._plan(conditions), Study()
        if any(judge) and all(each.prompting != "analogy" for each in conditions):
            raise A3EError("A judge labels analogies, so it needs --prompting analogy.")
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            self.runner.outputs.check(folder / "results.jsonl")
        labeller, stored = self._judge(*judge), []
        for name, own in plan:
            for model in self._loaded([name], keep=labeller):
                for condition in own:
                    if done := self._ask(model, condition, labeller):
                        stored.append(done)
                        study.append(self._summary(done, model, condition, folder))
                    study.skipped += not done
        if not stored:
            raise A3EError("No condition could be run.")
        earlier = (str(each.id) for each in stored[:-1])
        study.report_command = stored[-1].command_line("spatial", "report", *earlier)
        return study

    def check_arrows(self, layouts: Sequence[str]) -> Iterator[ArrowCheck]:
        if self.base_model:
            raise A3EError("--base-model sends text only, so it cannot check the arrows.")
        for model in self._loaded(self._models(visual=True)):
            for layout in layouts:
                try:
                    yield ArrowCheck(
                        model.chat.name, layout, **self._arrows(model, layout, self.orders)
                    )
                except RowError:
                    # The cause has been shown, and a model that takes one image may pass the other.
                    yield ArrowCheck(model.chat.name, layout)

    def check_endings(self, given: design.Names) -> Iterator[EndingCheck]:
        if not self.prefill:
            raise A3EError("Comparing endings needs a started answer, so drop --no-prefill.")
        endings = (
            list(dict.fromkeys(filter(None, map(str.strip, as_tuple(given))))) or trials.ENDINGS
        )
        rows = [
            trial | {"ending": ending}
            for ending in endings
            for rendering in design.TEXT_RENDERINGS
            for trial in design.trials_of(Condition(rendering, "regular"), self.verbs, self.orders)
        ]
        for model in self._loaded(self._models(visual=False)):
            graph, (context, prompts) = (
                step_graph(trials.weigh_ending),
                self._context(model, "regular"),
            )
            task = _task("spatial endings", "", graph, context, prompts, "validity")
            results = rows_in(self._run(task, rows))
            for ending in endings:
                means = [_validity(results, ending, each) for each in design.TEXT_RENDERINGS]
                yield EndingCheck(model.chat.name, ending, means[0], means[1], _mean(means))

    def _models(self, *, visual: bool) -> list[Any]:
        is_several = isinstance(self.model, list | tuple)
        given = self.model if is_several else filter(None, [self.model])
        named = {each if isinstance(each, str) else id(each): each for each in given}
        small = SMALL_VISION_MODEL if visual else SMALL_TEXT_MODEL
        return [*named.values()] or [None if self.runner.settings.base_urls else small]

    def _loaded(self, names: list[Any], keep: Model | None = None) -> Iterator[Model]:
        """Each model in turn, which is freed before the next one loads."""
        for name in names:
            model = self.runner.models.language_model(replace(self.runner.settings, model=name))
            yield model
            if not keep or keep.chat is not model.chat:
                self.runner.models.release(model)

    def _judge(self, model: Any, url: str | None) -> Model | None:
        if not (model or url):
            return None
        settings = replace(self.runner.settings.for_judge(model, url), max_tokens=None)
        return self.runner.models.language_model(settings, "judge:")

    def _plan(self, conditions: list[Condition]) -> list[tuple[Any, list[Condition]]]:
        """Each model with its conditions. Every prompt is tried before any model is loaded."""
        plan: dict[int, tuple[Any, list[Condition]]] = {}
        for condition in conditions:
            if condition.layout and self.base_model:
                raise A3EError(
                    "--base-model sends text only, so it cannot run the visual rendering."
                )
            template = ChatTemplate.named(Prompts(self.runner.settings.prompts), condition.prompt)
            template.chat(design.trials_of(condition, ["ran"], 1)[0])
            for model in self._models(visual=bool(condition.layout)):
                plan.setdefault(id(model), (model, []))[1].append(condition)
        return list(plan.values())

    def _ask(self, model: Model, condition: Condition, judge: Model | None) -> Run | None:
        name = model.chat.name
        common: Item = {"model": name}
        if condition.layout:
            try:
                check = common["arrow_check"] = self._arrows(model, condition.layout)
            except RowError as error:
                log.warning("Skipping %s %s: %s.", name, condition, error)
                return None
            warning = " WARNING: its choices say nothing about direction." * (not check["passed"])
            log.info("%s found %d of %d arrows.%s", name, check["correct"], check["asked"], warning)
        context, prompts = self._context(model, condition.prompt)
        if judge and condition.prompting == "analogy":
            context = replace(context, judge=(judge, prompts["spatial/label"]))
        context = replace(context, retries=self.retries)
        rows = [common | row for row in design.trials_of(condition, self.verbs, self.orders)]
        return self._run(_task("spatial", str(condition), trial_graph(), context, prompts), rows)

    def _summary(
        self, done: Run, model: Model, condition: Condition, folder: Path | None
    ) -> StudyRun:
        name, rows = model.chat.name, rows_in(done)
        if causes := [row["label_error"] for row in rows if "label_error" in row]:
            retry = done.command_line("spatial", "label") or "a3e.spatial.label"
            log.warning("%d analogies have no label (%s). Try: %s", len(causes), causes[0], retry)
        output = folder and _write(self.runner, done, folder / condition.file_name(name), False)
        summary = vars(done.summary())
        return StudyRun(**summary, model=name, condition=condition, rows=rows, output=output)

    def _arrows(self, model: Model, layout: str, orders: int = 1) -> Item:
        """Ask for each arrow by its direction. Raises RowError if the model could not be asked."""
        rows = [
            {"rendering": "visual", "layout": layout, "options": options, "direction": direction}
            for options in (design.options_for("visual", each) for each in design.ORDERS[:orders])
            for direction in design.DIRECTIONS
        ]
        task = _task("spatial arrows", layout, trial_graph(), *self._context(model, "arrows"))
        done = self._run(task, rows)
        if failure := next(done.results(failed=True), None):
            raise RowError(failure[1].fields["error"])
        correct = sum(row["choice"] == row["direction"] for row in rows_in(done))
        return {"correct": correct, "asked": len(rows), "passed": correct == len(rows)}

    def _context(self, model: Model, prompt: str) -> tuple[StudyContext, Prompts]:
        prompts = Prompts(self.runner.settings.prompts)
        template = ChatTemplate.named(prompts, prompt)
        return StudyContext(model, template, 0, self.prefill, self.base_model), prompts

    def _run(self, task: Task, rows: list[Item]) -> Run:
        done = self.runner.run(task, _source(f"{len(rows)} prompts", rows, _trial))
        log.info("%s", done.summary())
        return done


def label_analogies(
    runner: Runner, name: str, rows: list[Item], digest: str | None, path: Path | None, named: bool
) -> Labelling:
    """`digest` is that of the file which the rows come from, and `path` takes the result."""
    settings = runner.settings
    source = runner.open(replace(_source(name, rows, _analogy), file_digest=digest))
    runner.outputs.check_rows(path)
    if not settings.names_language_model:
        log.warning("%s is a poor judge; name a better one with --model.", SMALL_TEXT_MODEL)
        settings = replace(settings, model=SMALL_TEXT_MODEL)
    judge, prompts = runner.models.language_model(settings), Prompts(settings.prompts)
    context = StudyContext(judge, judge=(judge, prompts["spatial/label"]))
    task = _task("spatial labels", "", step_graph(trials.label), context, prompts, "label")
    done = runner.run(task, source)
    counts = done.count_by("label")
    return Labelling(
        **vars(done.summary()),
        labels={label: counts[(label,)] for label in design.LABELS},
        rows=rows_in(done),
        output=path and _write(runner, done, path, named),
    )


def _task(
    kind: str,
    detail: str,
    graph: ItemGraph,
    context: StudyContext,
    prompts: Prompts,
    missing: str = "response",
) -> Task:
    """`missing` is the field that a failed row has as null."""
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
    records = [Record.of(f"row {number}", row) for number, row in enumerate(rows, 1)]
    return Source.listed(name, records, prepare)


def _write(runner: Runner, done: Run, path: Path, named: bool) -> Path:
    others = (path.with_stem(f"{path.stem}__{number}") for number in count(2))
    written = runner.outputs.write_rows(path, done.lines, named=named, other_names=others)
    done.update(output=str(written.resolve()))
    return written


def _trial(row: Item) -> Item:
    return {name: value for name, value in row.items() if name not in _UNSEEN_BY_THE_GRAPH}


def _analogy(row: Item) -> Item:
    if row.get("analogy") is None:
        raise RowError("there is no analogy")
    return {"analogy": str(row["analogy"])}


def _validity(results: list[Item], ending: str, rendering: str) -> float | None:
    wanted = (ending, rendering)
    return _mean(
        [row["validity"] for row in results if (row["ending"], row["rendering"]) == wanted]
    )


def _mean(values: list[Any]) -> float | None:
    return None if None in values else fmean(values)
