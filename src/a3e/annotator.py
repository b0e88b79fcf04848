"""`Annotator`: annotate and filter pairs from any thread or event loop."""

from __future__ import annotations

import asyncio
import logging
import os
import threading
import uuid
import weakref
from collections import Counter
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack

from .errors import A3EError, RowError
from .nodes.filtering import FilterRule
from .schema import Annotation, FilterOutcome, Item, Label, Pair
from .settings import Options, Settings, as_tuple
from .stimuli.pairs import PairLayout, story_of
from .stimuli.reading import record_of, rows_of
from .stimuli.records import Record
from .store.jobs import Call

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langgraph.graph.state import CompiledStateGraph

    from .integrations import AnnotatorRunnable, DatasetFilter, DatasetMap
    from .runner.runner import Runner
    from .runner.tasks import Task

log = logging.getLogger("a3e")

T = TypeVar("T")


class FilterOptions(TypedDict, total=False):
    """How strict a filter is.

    Keys:
        min_score: Keep exactly the pairs that score at least this for the wanted labels.
        min_confidence: Keep the pairs whose wanted labels are together at least this probable.
        keep_unsure: Without a threshold, also keep wanted labels that need review.
        screens: Reject, unjudged, a target that is a refusal, has chat around it, explains its
            own analogy, is cut off, or copies the base. The default is True.
    """

    min_score: float | None
    min_confidence: float | None
    keep_unsure: bool
    screens: bool


@dataclass(frozen=True)
class Decision(Generic[T]):
    """A row with its annotation, whether the filter keeps it (`outcome`), and why."""

    row: T
    annotation: Annotation
    outcome: FilterOutcome
    reason: str


class Annotator:
    """Tells whether two stories are analogous, and shows why.

    Models are loaded, and servers reached, at first use. Without `db` nothing goes to disk; with
    it, all that the annotator does until it is closed is one stored run.

    Rows are mappings or `(base, target)` tuples, in any iterable, a DataFrame or a Dataset. A row
    that cannot be judged gets a failed annotation. What stops all work raises `A3EError`, or
    `PausedError` where trying again later may help.

    Args:
        model: A model of the server at `base_url`; `openai:NAME`, `azure:DEPLOYMENT` or `hf:NAME`;
            a Hugging Face name or folder, to run in this process; or a LangChain chat model.
            Without it or `base_url`, the embedded model judges.
        base_column: The column of the base story, if it has none of the usual names.
        target_column: The same for the target story.
        **options: See `a3e.Options`.
    """

    def __init__(
        self,
        model: str | BaseChatModel | None = None,
        *,
        base_column: str | None = None,
        target_column: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        given = {"model": model, "base_column": base_column, "target_column": target_column}
        call = Call.of("annotate", {"data": None, "output": None, **given, **options})
        # Its copies and forks, and it after `close`, must not retire each other's work.
        self._call = replace(call, token=uuid.uuid4().hex) if options.get("fresh") else call
        self.settings = Settings.of(model, **options)
        self.layout = PairLayout(base_column, target_column)
        if self.settings.batch_out or self.settings.batch_in or self.settings.resume:
            raise A3EError("Batch files and `resume` need a whole input. Use a3e.annotate.")
        if len(as_tuple(target_column)) > 1:
            raise A3EError("An Annotator takes one target for each row. Use a3e.annotate.")
        self._reset()

    def annotate(self, base: str, target: str) -> Annotation:
        """The label of one pair, with its evidence."""
        (annotation,) = self.annotate_many([(base, target)])
        return annotation

    async def aannotate(self, base: str, target: str) -> Annotation:
        """`annotate`, for async code."""
        (annotation,) = [each async for each in self.aannotate_many([(base, target)])]
        return annotation

    def annotate_many(self, rows: Iterable[Any]) -> Iterator[Annotation]:
        """One annotation for each row, in order. The rows are read only as they are needed."""
        return (Annotation.model_validate(result) for _, result in self._results(rows))

    async def aannotate_many(
        self, rows: Iterable[Any] | AsyncIterable[Any]
    ) -> AsyncGenerator[Annotation]:
        """`annotate_many`, for async code."""
        async with aclosing(self._aresults(rows)) as results:
            async for _, result in results:
                yield Annotation.model_validate(result)

    def decide(
        self, rows: Iterable[T], keep: str | Iterable[str], **options: Unpack[FilterOptions]
    ) -> Iterator[Decision[T]]:
        """Every row, in order, with whether `filter` keeps it and why."""
        rule = FilterRule.of(self.settings, keep, **options)
        return (_decision(rule, *each) for each in self._results(rows, rule))

    async def adecide(
        self,
        rows: Iterable[T] | AsyncIterable[T],
        keep: str | Iterable[str],
        **options: Unpack[FilterOptions],
    ) -> AsyncGenerator[Decision[T]]:
        """`decide`, for async code."""
        rule = FilterRule.of(self.settings, keep, **options)
        async with aclosing(self._aresults(rows, rule)) as results:
            async for row, result in results:
                yield _decision(rule, row, result)

    def filter(
        self, rows: Iterable[T], keep: str | Iterable[str], **options: Unpack[FilterOptions]
    ) -> Iterator[T]:
        """The rows that have the label `keep`, or one of several, unchanged.

        `decide` also gives the other rows. For the options, see `a3e.FilterOptions`.
        """
        left_out: Counter[FilterOutcome] = Counter()
        return (each.row for each in self.decide(rows, keep, **options) if _kept(each, left_out))

    async def afilter(
        self,
        rows: Iterable[T] | AsyncIterable[T],
        keep: str | Iterable[str],
        **options: Unpack[FilterOptions],
    ) -> AsyncGenerator[T]:
        """`filter`, for async code."""
        left_out: Counter[FilterOutcome] = Counter()
        async with aclosing(self.adecide(rows, keep, **options)) as decisions:
            async for decision in decisions:
                if _kept(decision, left_out):
                    yield decision.row

    def as_runnable(self) -> AnnotatorRunnable:
        """A LangChain Runnable from a row to its `Annotation`."""
        from .integrations import AnnotatorRunnable

        return AnnotatorRunnable(self)

    def as_subgraph(self, **compile_options: Any) -> CompiledStateGraph[Any, Any, Any, Any]:
        """The annotation graph, which reads `base` and `target` and adds `annotation`.

        Its stages can be streamed, drawn and interrupted: `entity_analysis`, `sentence_mapping`,
        `relational_alignment` and `conclusion`.

        Args:
            **compile_options: For `StateGraph.compile`, such as `interrupt_before`.
        """
        from .integrations import subgraph

        return subgraph(self.settings, self._open, compile_options)

    def dataset_map(self, *, batched: bool | None = None) -> DatasetMap:
        """For `Dataset.map(..., batched=True)`: adds the column `annotation`.

        Args:
            batched: The same as for `map`. It is needed only where every column holds lists.
        """
        from .integrations import DatasetMap

        return DatasetMap(self, self.layout, batched)

    def dataset_filter(
        self,
        keep: str | Iterable[str],
        *,
        batched: bool | None = None,
        **options: Unpack[FilterOptions],
    ) -> DatasetFilter:
        """For `Dataset.filter`, best with `batched=True`. See `filter` and `dataset_map`."""
        from .integrations import DatasetFilter

        labels = sorted(FilterRule.of(self.settings, keep, **options).wanted)
        return DatasetFilter(self, self.layout, batched, {"keep": labels, **options})

    def fingerprint(self) -> str:
        """A hash of the model, method, prompts and settings."""
        return self._open()[1].fingerprint

    def close(self) -> None:
        """Release the models and the database. A later call opens them again."""
        if self._process == os.getpid() and self._finalizer:
            self._finalizer()
        self._reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"settings": self.settings, "layout": self.layout, "_call": self._call}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()

    def _reset(self) -> None:
        self._process, self._opening = os.getpid(), threading.Lock()
        self._runner: Runner | None = None
        self._finalizer: weakref.finalize[Any, Any] | None = None
        self._tasks: dict[frozenset[Label], Task] = {}

    def _open(self, wanted: frozenset[Label] = frozenset()) -> tuple[Runner, Task]:
        # LangGraph takes most of a second to load.
        from .runner.runner import Runner
        from .runner.tasks import annotation_task

        if self._process != os.getpid():
            self._reset()  # A forked process inherits the runner, but not its thread.
        wanted = wanted if self.settings.cascade else frozenset()
        with self._opening:
            if not (runner := self._runner):
                runner = self._runner = Runner(self.settings, self._call)
                self._finalizer = weakref.finalize(self, _close, runner, self._process)
            if not (task := self._tasks.get(wanted)):
                task = annotation_task(runner.models, self.settings, wanted)
                runner.begin_stream(task)
                self._tasks[wanted] = task
            return runner, task

    def _results(self, rows: Any, rule: FilterRule | None = None) -> Iterator[tuple[Any, Item]]:
        runner, task = self._open(rule.wanted if rule else frozenset())
        batches = runner.stream(task, self._with_items(rows, rule), self._record)
        for row, result in runner.thread.iterate(batches):
            yield row.as_read(), result.fields

    async def _aresults(
        self, rows: Any, rule: FilterRule | None = None
    ) -> AsyncGenerator[tuple[Any, Item]]:
        runner, task = await asyncio.to_thread(self._open, rule.wanted if rule else frozenset())
        batches = runner.stream(task, self._with_items(rows, rule), self._record)
        async with aclosing(batches):
            async for batch in batches:
                for row, result in batch:
                    yield row.as_read(), result.fields

    def _with_items(
        self, rows: Any, rule: FilterRule | None
    ) -> Iterable[tuple[_HeldRow, Item]] | AsyncIterable[tuple[_HeldRow, Item]]:
        hold = _HeldRow.holder()
        if isinstance(rows, AsyncIterable) and not isinstance(rows, Iterable):
            return ((hold(row), self._item(row, rule)) async for row in rows)
        return ((hold(row), self._item(row, rule)) for row in rows_of(rows))

    def _record(self, row: _HeldRow) -> Record:
        try:
            return record_of("row", row.copy, self.layout.columns)
        except A3EError as error:  # It is too large to store, though its stories could be judged.
            return Record.unreadable("row", "", str(error))

    def _item(self, row: object, rule: FilterRule | None) -> Item:
        try:
            if isinstance(row, Mapping):
                pair = self.layout.pair_in(row)
            elif isinstance(row, tuple | list) and len(row) == 2:
                pair = Pair(story_of(row[0], "base"), story_of(row[1], "target"))
            else:
                kind = type(row).__name__
                raise RowError(f"a row is a mapping or a (base, target) pair, not {kind}")
            return rule.screened(pair._asdict()) if rule else pair._asdict()
        except RowError as error:
            return {"error": str(error)}


@dataclass
class _HeldRow:
    """A row that was read ahead. Its source may reuse one dict, and the lists in it."""

    original: Any
    copy: Any
    is_reused: bool = False

    @classmethod
    def holder(cls) -> Callable[[Any], _HeldRow]:
        last = cls(None, None)

        def hold(row: Any) -> _HeldRow:
            nonlocal last
            is_reused = row is last.original
            last.is_reused |= is_reused
            last = cls(row, _copied(row), is_reused)
            return last

        return hold

    def as_read(self) -> Any:
        """The row itself, unless its source has changed it or may yet do so."""
        with suppress(ValueError):  # Arrays in it have been replaced, and do not compare.
            if not self.is_reused and (self.copy is self.original or self.copy == self.original):
                return self.original
        return self.copy


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _copied(each) for name, each in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value


def _close(runner: Runner, process: int) -> None:
    if process == os.getpid():
        runner.__exit__(None, None, None)


def _decision(rule: FilterRule, row: T, result: Item) -> Decision[T]:
    return Decision(row, Annotation.model_validate(result), *rule.decide(result))


def _kept(decision: Decision[Any], left_out: Counter[FilterOutcome]) -> bool:
    """Rows that were left out without being judged are logged: the 1st, 10th, 100th and so on."""
    if decision.outcome in ("failed", "undecided"):
        left_out[decision.outcome] += 1
        if str(count := left_out[decision.outcome]).rstrip("0") == "1":
            message = "filter has left out %d %s row(s), which `decide` would yield. The last: %s"
            log.warning(message, count, decision.outcome, decision.reason)
    return decision.outcome == "kept"
