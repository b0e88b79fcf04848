"""`synthesize`: write a target for each base story and label, judge it blind, and repair it."""

from __future__ import annotations

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from .annotation import Output
from .errors import A3EError, RowError
from .evals.card import synthesis_card
from .graphs.synthesis import synthesis_graph
from .jsontext import digest
from .nodes.filtering import FilterRule
from .nodes.synthesis import SynthesisContext, failed_target
from .prompts.loader import Prompts
from .runner.budget import Budget, Limits
from .runner.runner import Runner
from .runner.sources import Source
from .runner.tasks import Task, annotation_task
from .schema import Item, Label, clean_story
from .settings import STANDARD_STREAM, Options, PathLike, Settings
from .stimuli.reading import Data, is_stream, path_of, read_records
from .stimuli.records import Columns, Record
from .store.jobs import Call
from .store.runs import Run, RunSummary

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

log = logging.getLogger("a3e")

GENERATOR_TEMPERATURE = 0.8
OUTCOMES = ("accepted", "rejected", "undecided", "copy", "duplicate", "failed")
_USUAL_NAMES = ("base", "story", "text", "source", "story_a", "s1", "source_paragraph")
_ROWS_FOR_EACH_WANTED = 4


@dataclass(frozen=True, kw_only=True)
class Synthesis(RunSummary):
    """A `RunSummary`, with the rows, and the yield by label and by round in `report`."""

    accepted: list[Item]
    rejected: list[Item]
    report: Item

    def lines(self) -> Iterator[str]:
        report = self.report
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
            advice = "Raise --per-label or --rounds."
            yield f"The bases ran out before --count {report['count']}. {advice}"
        if outcomes["undecided"]:
            yield "The annotator was unsure of the undecided; see --keep-unsure."
        yield from super().lines()


def synthesize(
    data: Data,
    output: Output = None,
    *,
    rejected: PathLike | None = None,
    card: PathLike | None = None,
    labels: str | Iterable[str] = (),
    count: int | None = None,
    token_budget: int | None = None,
    per_label: int | None = None,
    rounds: int = 3,
    min_confidence: float | None = None,
    keep_unsure: bool = False,
    base_column: str | None = None,
    model: str | BaseChatModel | None = None,
    annotator_model: str | None = None,
    annotator_base_url: str | Iterable[str] | None = None,
    **options: Unpack[Options],
) -> Synthesis:
    """Write a target for each base story in `data` and each label; judge and repair it."""
    call, settings = Call.of("synthesize", locals()), Settings.of(model, **options)
    judging = _annotator_settings(settings, annotator_model, annotator_base_url)
    rule = FilterRule.of(judging, labels or Label, min_confidence, keep_unsure)
    plan = _Plan([label for label in Label if label in rule.wanted], base_column, per_label, count)
    with Runner(settings, call) as runner:
        records = () if data is None else read_records(data, plan.columns)
        source = runner.open(Source.of(data, records, _target_in))
        files = _check_files(runner, path_of(data), output, rejected, card)
        task = _task(runner, judging, rule, rounds)
        budget = Budget(runner.cache_for(task), Limits(rounds, count, token_budget))
        run = runner.run(
            task,
            source if source.is_stored else plan.source(source, task),
            schedule=budget.schedule,
            on_rows=lambda run, _, through: budget.record(run, through),
        )
        if surplus := run.set_aside(after=budget.position):
            log.info(
                "%s finished rows lie past the limit; a higher one reuses them.", f"{surplus:,}"
            )
        limits = {"count": count, "token_budget": token_budget, "stopped_by": budget.limit_reached}
        report = _report(run) | limits | {"recipe": task.fingerprint}
        run.update(record=run.record | {"synthesis": report})
        _write(runner, run, files, (output is not True, bool(rejected), bool(card)))
        kept, others = ([json.loads(line) for line in _lines(run, each)] for each in (True, False))
        return Synthesis(**vars(run.summary()), accepted=kept, rejected=others, report=report)


def _annotator_settings(
    settings: Settings, model: str | None, urls: str | Iterable[str] | None
) -> Settings:
    if not settings.names_language_model:
        raise A3EError("synthesize needs a model that writes. Name one with --model or --base-url.")
    if model != "embedded" and not (settings.embedded and not (settings.cascade or model or urls)):
        return settings.for_judge(model, urls)
    if urls or settings.cascade or settings.votes > 1 or settings.method != Settings.method:
        raise A3EError(
            "The embedded annotator takes no --annotator-base-url, --method, --votes or --cascade."
        )
    return Settings(embedded=settings.embedded)


def _task(runner: Runner, judging: Settings, rule: FilterRule, rounds: int) -> Task:
    settings, prompts = runner.settings, Prompts(runner.settings.prompts)
    temperature = GENERATOR_TEMPERATURE if settings.temperature is None else settings.temperature
    generator = runner.models.language_model(
        replace(settings, temperature=temperature), "generator:"
    )
    annotator, prompt = annotation_task(runner.models, judging), prompts["synthesis/write"]
    graph = annotator.graph.compile(checkpointer=False)
    return Task(
        kind="synthesis",
        name=annotator.name,
        method=annotator.method,
        model=annotator.model,
        graph=synthesis_graph(),
        context=SynthesisContext(generator, prompt, graph, annotator.context, rule, rounds),
        recipe={
            "generator": generator.recipe
            | {"name": generator.chat.name, "prompts": prompts.hashes},
            "annotation": annotator.recipe,
            "labels": sorted(rule.wanted),
            "rounds": rounds,
            "min_confidence": rule.min_confidence,
            "keep_unsure": rule.keep_unsure,
        },
        identities=(generator.chat.identity, *annotator.identities),
        failure=failed_target,
        parallel=settings.concurrency,
    )


def _check_files(
    runner: Runner,
    source: Path | None,
    output: Output,
    rejected: PathLike | None,
    card: PathLike | None,
) -> tuple[Path | None, Path | None, Path | None]:
    if output is True:
        is_file = source and not is_stream(source)
        output = source.with_name(f"{source.stem}.synthesized.jsonl") if source and is_file else "-"
    accepted = Path(output) if output else None
    beside = None if accepted == STANDARD_STREAM else accepted
    others = Path(rejected) if rejected else beside and beside.with_suffix(".rejected.jsonl")
    card_path = Path(card) if card else beside and beside.with_suffix(".card.md")
    runner.outputs.check_rows(accepted, others)
    if card_path == STANDARD_STREAM:
        raise A3EError("The card cannot go to stdout. Give --card a file name.")
    if card_path:
        runner.outputs.check(card_path)
    return accepted, others, card_path


def _write(runner: Runner, run: Run, files: Sequence[Path | None], named: Sequence[bool]) -> None:
    accepted, rejected, card = files
    if accepted:
        accepted = runner.outputs.write_rows(accepted, partial(_lines, run, True), named=named[0])
    beside = None if accepted == STANDARD_STREAM else accepted
    if rejected:
        path = beside.with_suffix(".rejected.jsonl") if beside and not named[1] else rejected
        runner.outputs.write_rows(path, partial(_lines, run, False), named=named[1])
    elif export := run.command_line("export"):
        log.info("No --rejected file was named. For all of the rows: %s", export)
    if card:
        path = beside.with_suffix(".card.md") if beside and not named[2] else card
        runner.outputs.write_text(path, synthesis_card(run, beside), named=named[2])


def _lines(run: Run, accepted: bool) -> Iterator[str]:
    for row, result in run.results():
        if (result.fields["outcome"] == "accepted") == accepted:
            yield run.join(row.body, result.body)


@dataclass(frozen=True)
class _Plan:
    labels: Sequence[Label]
    column: str | None = None
    per_label: int | None = None
    count: int | None = None

    @property
    def columns(self) -> Columns:
        names = (self.column,) if self.column else _USUAL_NAMES
        return Columns(tuple((name,) for name in names), "Name it with --base-column.")

    def source(self, bases: Source, task: Task) -> Source:
        """Every base comes up before any comes again, and all labels of one base together."""
        records = list(bases.records)
        passes = self.per_label or self._passes_for_count(len(records))
        origin = {
            "file": Path(bases.name).name,
            "generator": task.recipe["generator"]["name"],
            "recipe": task.fingerprint,
        }
        rows = self._rows(records, passes, origin)
        own_digest = digest(digest([record.text for record in records]), self.labels, passes)
        return replace(bases, digest=own_digest, records=rows, schema=None)

    def _passes_for_count(self, bases: int) -> int:
        return ceil(_ROWS_FOR_EACH_WANTED * (self.count or 0) / (bases * len(self.labels))) or 1

    def _rows(self, records: list[Record], passes: int, origin: Item) -> Iterator[Record]:
        takes: Counter[str | None] = Counter()
        for turn in range(1, passes + 1):
            for number, record in enumerate(records, 1):
                base, fields, error = self._story_in(record)
                takes[base] += 1
                whence = origin | {"row": number, "take": takes[base], "fields": fields}
                for label in self.labels:
                    name = f"{number}-{label.name.lower()}-{turn}"
                    row = {"id": name, "base": base, "wanted": label.value, "origin": whence}
                    yield Record.of(record.place, row, error)

    def _story_in(self, record: Record) -> tuple[str | None, Item, str | None]:
        """The base and the other fields; or no base, all the fields, and what is wrong."""
        try:
            if record.error:
                raise RowError(record.error)
            (column,) = self.columns.require(record.fields)
            base = clean_story(record.fields[column], "base")
        except RowError as error:
            return None, record.fields, str(error)
        return base, {name: value for name, value in record.fields.items() if name != column}, None


def _target_in(row: Item) -> Item:
    return {"base": row["base"], "wanted": row["wanted"], "take": row["origin"]["take"]}


def _report(run: Run) -> Item:
    labels: defaultdict[str, Counter[str]] = defaultdict(Counter)
    rounds: defaultdict[int, Counter[str]] = defaultdict(Counter)
    usage: Counter[str] = Counter()
    for row, stored in run.results():
        result = stored.fields
        labels[row.fields["wanted"]][result["outcome"]] += 1
        usage.update(json.loads(stored.usage))
        for attempt in result["attempts"]:
            rounds[attempt["round"]].update(attempts=1, tokens=attempt["tokens"], accepted=0)
        rounds[result["rounds"]]["accepted"] += result["outcome"] == "accepted"
    outcomes = sum(labels.values(), Counter[str]())
    return {
        "outcomes": _in_order(outcomes),
        "labels": {label: _in_order(counts) for label, counts in labels.items()},
        "rounds": [{"round": number, **rounds[number]} for number in sorted(rounds)],
        **_costs(usage, outcomes["accepted"]),
    }


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {outcome: counts[outcome] for outcome in OUTCOMES}


def _costs(usage: Counter[str], accepted: int) -> Item:
    """Tokens are null unless every call reported its own."""
    is_known = not usage["unmetered_calls"]
    tokens = usage["prompt_tokens"] + usage["completion_tokens"]
    return {
        "calls": usage["calls"],
        "tokens": tokens if is_known else None,
        "tokens_per_accepted": round(tokens / accepted) if is_known and accepted else None,
    }
