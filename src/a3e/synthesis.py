"""`synthesize`: write a target for each base story and label, judge it blind, and repair it."""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from importlib.metadata import version
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from .errors import A3EError, RowError
from .evals.card import Card, check_license
from .evals.synthesis_report import SynthesisReport
from .graphs.synthesis import synthesis_graph
from .jsontext import digest
from .models.chat import without_addresses
from .nodes.filtering import FilterRule
from .nodes.synthesis import SynthesisContext, failed_target
from .prompts.loader import Prompts
from .runner.budget import Budget, Limits
from .runner.runner import Runner
from .runner.tasks import Source, Task, annotation_task
from .schema import Item, Label
from .settings import STANDARD_STREAM, Options, Output, PathLike, Settings
from .stimuli.pairs import story_of
from .stimuli.reading import Data, default_output, path_of, read_records
from .stimuli.records import Columns, Record
from .store.database import Database
from .store.jobs import Call
from .store.runs import Run, RunSummary
from .store.writers import EXTENSIONS

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

log = logging.getLogger("a3e")

GENERATOR_TEMPERATURE = 0.8
_USUAL_NAMES = ("base", "story", "text", "source", "story_a", "s1", "source_paragraph")
_MOST_ROUNDS = 20
_ROWS_FOR_EACH_WANTED = 10
"""Bounds what is spent on a label that the generator cannot write."""


@dataclass(frozen=True, kw_only=True)
class Synthesis(SynthesisReport, RunSummary):
    """What `synthesize` made. `str()` gives the lines that the command prints.

    It has the fields of `RunSummary` and `SynthesisReport`, and the rows.

    Attributes:
        output: The file of accepted pairs, if one was written.
    """

    output: Path | None
    _rows: Callable[[bool], Iterable[str]] = field(repr=False, compare=False)

    @cached_property
    def accepted(self) -> list[Item]:
        """The accepted pairs. If there are an output and a database, they are read at first use."""
        return list(map(json.loads, self._rows(True)))

    @cached_property
    def rejected(self) -> list[Item]:
        """All other rows, each with its `outcome` and `outcome_reason`."""
        return list(map(json.loads, self._rows(False)))

    def lines(self) -> Iterator[str]:
        yield from SynthesisReport.lines(self)
        yield from RunSummary.lines(self)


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
    screens: bool = True,
    license: str | None = None,
    base_column: str | None = None,
    encoding: str | None = None,
    model: str | BaseChatModel | None = None,
    annotator_model: str | None = None,
    annotator_base_url: str | Iterable[str] | None = None,
    **options: Unpack[Options],
) -> Synthesis:
    """Write a target for each base story in `data` and each label; judge it blind, and repair it.

    Args:
        data: A file, `-` for stdin, an iterable of stories or mappings, a DataFrame or a Dataset.
        output: The file of accepted pairs, `-` for stdout, or True for `<stem>.synthesized.jsonl`.
            Without it nothing is written.
        rejected: The file of all other rows. The default is beside `output`.
        card: The data set card. The default is beside `output`.
        labels: The wanted labels. The default is all six.
        count: Stop at this many accepted pairs, shared evenly among the labels.
        token_budget: Stop once both models together have spent this many tokens.
        per_label: The most targets for each base and label: 1, or enough to reach `count`.
        rounds: Attempts at each target, the first included.
        min_confidence: Accept only labels at least this probable.
        keep_unsure: Also accept wanted labels that need review.
        screens: Send back, unjudged, what `filter` would screen out, and a target of odd length.
        license: The licence's id for the card, such as `cc-by-4.0`.
        base_column: The column of the base story, if it has none of the usual names.
        encoding: The encoding of a text file. Without it JSON is UTF-8 and a table's is guessed.
        model: The generator, as for `Annotator`. It also judges, unless another is named.
        annotator_model: The model that judges, or `embedded`.
        annotator_base_url: That model's own server.
        **options: See `a3e.Options`. `temperature` is the generator's, 0.8 by default.
    """
    call, settings = Call.of("synthesize", locals()), Settings.of(model, **options)
    judging = _annotator_settings(settings, annotator_model, annotator_base_url)
    rule = FilterRule.of(judging, labels or Label, min_confidence, keep_unsure, screens=screens)
    plan = _Plan([label for label in Label if label in rule.wanted], base_column, per_label, count)
    _check_numbers(count=count, token_budget=token_budget, per_label=per_label, rounds=rounds)
    check_license(license)
    limits = Limits(len(plan.labels), rounds, count, token_budget)
    with Runner(settings, call) as runner:
        records = () if data is None else read_records(data, plan.columns, encoding)
        source = runner.open(Source.of(data, records, _target_in))
        files = _check_files(runner, path_of(data), output, rejected, card)
        task = _task(runner, judging, rule, rounds)
        run, report = _run(runner, task, plan.source(source, task), limits)
        named = (output is not True, bool(rejected), bool(card))
        written = _write(runner, run, files, named, partial(report.card, run, license))
        rows: Callable[[bool], Iterable[str]]
        if written and run.database.path:
            rows = partial(_stored_lines, run.database.path, run.id)
        else:
            rows = {kind: list(_lines(run, kind)) for kind in (True, False)}.__getitem__
        return Synthesis(**vars(run.summary()), **vars(report), output=written, _rows=rows)


def _check_numbers(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 1:
            raise A3EError(f"--{name.replace('_', '-')} must be above 0, not {number}.")
    if (numbers["rounds"] or 0) > _MOST_ROUNDS:
        raise A3EError(f"--rounds may be at most {_MOST_ROUNDS}, not {numbers['rounds']}.")


def _run(runner: Runner, task: Task, source: Source, limits: Limits) -> tuple[Run, SynthesisReport]:
    budget = Budget(runner.cache_for(task), limits)
    run = runner.run(task, source, schedule=budget.schedule, on_rows=budget.note_batch)
    if surplus := budget.set_aside_unneeded():
        log.info("%s finished rows lie past the limit; a higher one reuses them.", f"{surplus:,}")
    report = SynthesisReport.of(run, limits.count, limits.tokens, budget.limit_reached)
    run.update(record=run.record | {"synthesis": asdict(report) | {"recipe": _recipe_hash(task)}})
    return run, report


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
    writing: Item = {"generator": generator, "prompt": prompt, "rule": rule, "rounds": rounds}
    return Task(
        kind="synthesis",
        name=annotator.name,
        method=annotator.method,
        model=annotator.model,
        graph=synthesis_graph(annotator.graph),
        context=SynthesisContext(**vars(annotator.context), **writing),
        recipe={
            "generator": generator.recipe
            | {"name": generator.chat.name, "prompts": prompts.hashes},
            "annotation": annotator.recipe,
            "labels": sorted(rule.wanted),
            "rounds": rounds,
            "min_confidence": rule.min_confidence,
            "keep_unsure": rule.keep_unsure,
            "screens": rule.screens,
        },
        identities=(generator.chat.identity, *annotator.identities),
        failure=failed_target,
        parallel=settings.concurrency,
    )


def _recipe_hash(task: Task) -> str:
    """For the output and the card, which must not change with a server's address."""
    return digest(version("a3e"), task.name, without_addresses(task.recipe))


def _check_files(
    runner: Runner,
    source: Path | None,
    output: Output,
    rejected: PathLike | None,
    card: PathLike | None,
) -> tuple[Path | None, Path | None, Path | None]:
    if output is True:
        output = default_output(source, ".synthesized.jsonl")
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


def _write(
    runner: Runner,
    run: Run,
    files: Sequence[Path | None],
    named: Sequence[bool],
    card_of: Callable[[Path | None], Card],
) -> Path | None:
    """Where the accepted pairs get another name, the files beside them follow."""
    accepted, rejected, card = files
    if accepted:
        accepted = runner.outputs.write_rows(accepted, partial(_lines, run, True), named=named[0])
    beside = None if accepted == STANDARD_STREAM else accepted
    start = beside and _start_of_names(runner, beside)
    if rejected:
        path = Path(f"{start}.rejected.jsonl") if start and not named[1] else rejected
        runner.outputs.write_rows(path, partial(_lines, run, False), named=named[1])
    elif accepted and (export := run.command_line("export")):
        log.info("No --rejected file was named. For all of the rows: %s", export)
    if card:
        path = Path(f"{start}.card.md") if start and not named[2] else card
        runner.outputs.write_text(path, str(card_of(beside)), named=named[2])
    if beside:
        run.update(output=str(beside.resolve()))
    return accepted


def _start_of_names(runner: Runner, accepted: Path) -> Path:
    """`pairs`, or `pairs.csv` where the files so named go with an output in another format."""
    stem, card = accepted.with_suffix(""), accepted.with_suffix(".card.md")
    formats = set(EXTENSIONS) - {accepted.suffix}
    has_sibling = any(accepted.with_suffix(suffix).exists() for suffix in formats)
    return accepted if has_sibling and card.exists() and not runner.outputs.wrote(card) else stem


def _lines(run: Run, accepted: bool) -> Iterator[str]:
    for row, result in run.results():
        if (result.fields["outcome"] == "accepted") == accepted:
            yield run.join(row.body, result.body)


def _stored_lines(db: Path, run: int, accepted: bool) -> Iterator[str]:
    with Database(db, create=False) as database:
        yield from _lines(Run.find(database, run), accepted)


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
        if bases.is_stored:
            return bases
        records = list(bases.records)
        passes = self.per_label or self._passes_for_count(len(records))
        origin = {
            "file": Path(bases.name).name,
            "generator": task.recipe["generator"]["name"],
            "recipe": _recipe_hash(task),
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
            base = story_of(record.fields[column], "base")
        except RowError as error:
            return None, record.fields, str(error)
        return base, {name: value for name, value in record.fields.items() if name != column}, None


def _target_in(row: Item) -> Item:
    return {"base": row["base"], "wanted": row["wanted"], "take": row["origin"]["take"]}
