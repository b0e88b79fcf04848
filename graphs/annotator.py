"""The library's face: annotate and filter pairs from any thread or event loop."""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack

from a3e import nodes, stimuli
from a3e.errors import A3EError, RowError
from a3e.schema import Annotation, Fate, Item, Label, Pair
from a3e.settings import Settings

from .streams import in_batches, overlapped

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langgraph.graph.state import CompiledStateGraph

    from .engine import Engine
    from .integrations import AnnotatorRunnable, DatasetFilter, DatasetMap, PairState

log = logging.getLogger("a3e")

Row = TypeVar("Row", bound=Mapping[str, Any] | tuple[str, str])
T = TypeVar("T")


class Options(TypedDict, total=False):
    api_key: str | None
    method: str
    cascade: bool
    votes: int
    temperature: float | None
    seed: int
    max_tokens: int | None
    concurrency: int
    timeout: float
    patience: float


class Strictness(TypedDict, total=False):
    min_confidence: float | None
    keep_unsure: bool


@dataclass(frozen=True)
class Decision(Generic[T]):
    row: T
    annotation: Annotation
    outcome: Fate
    reason: str


class Annotator:
    """Models are loaded, and servers reached, at first use. Without `db` nothing goes to disk."""

    _started: tuple[Engine, weakref.finalize[[], Annotator]] | None

    def __init__(
        self,
        model: str | BaseChatModel | None = None,
        *,
        base_url: str | Iterable[str] | None = None,
        db: str | Path | None = None,
        prompts: str | Path | None = None,
        embedded: str | Path | None = None,
        base_column: str | None = None,
        target_column: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.settings = Settings(
            model=model,
            base_urls=(base_url,) if isinstance(base_url, str) else tuple(base_url or ()),
            db=Path(db) if db else None,
            prompts=Path(prompts) if prompts else None,
            embedded=Path(embedded) if embedded else None,
            **options,
        )
        self.columns = stimuli.pair_columns(base_column, target_column)
        self._be_unstarted()

    def annotate(self, base: str, target: str) -> Annotation:
        return self._engine().wait(self.aannotate(base, target))

    async def aannotate(self, base: str, target: str) -> Annotation:
        (outcome,) = await self._engine().process([self._item((base, target))], frozenset())
        return Annotation.model_validate_json(outcome.body)

    def annotate_many(self, rows: Iterable[Row]) -> Iterator[Annotation]:
        """One annotation for each row, in order. A row is a mapping or a (base, target) tuple."""
        for _, result in self._engine().iterate(self._results(rows, frozenset())):
            yield Annotation.model_validate(result)

    async def aannotate_many(
        self, rows: Iterable[Row] | AsyncIterable[Row]
    ) -> AsyncGenerator[Annotation]:
        async with aclosing(self._results(rows, frozenset())) as batches:
            async for batch in batches:
                for _, result in batch:
                    yield Annotation.model_validate(result)

    def decide(
        self, rows: Iterable[Row], keep: str | Iterable[str], **strictness: Unpack[Strictness]
    ) -> Iterator[Decision[Row]]:
        """Every row, in order, with whether the filter keeps it and why."""
        sieve = nodes.Sieve.of(self.settings, keep, **strictness)
        results = self._engine().iterate(self._results(rows, sieve.wanted))
        return (self._decision(sieve, row, result) for row, result in results)

    async def adecide(
        self,
        rows: Iterable[Row] | AsyncIterable[Row],
        keep: str | Iterable[str],
        **strictness: Unpack[Strictness],
    ) -> AsyncGenerator[Decision[Row]]:
        sieve = nodes.Sieve.of(self.settings, keep, **strictness)
        async with aclosing(self._results(rows, sieve.wanted)) as batches:
            async for batch in batches:
                for row, result in batch:
                    yield self._decision(sieve, row, result)

    def filter(
        self, rows: Iterable[Row], keep: str | Iterable[str], **strictness: Unpack[Strictness]
    ) -> Iterator[Row]:
        """The rows that have a wanted label, unchanged. `decide` also gives the others."""
        left_out: Counter[Fate] = Counter()
        return (each.row for each in self.decide(rows, keep, **strictness) if _kept(each, left_out))

    async def afilter(
        self,
        rows: Iterable[Row] | AsyncIterable[Row],
        keep: str | Iterable[str],
        **strictness: Unpack[Strictness],
    ) -> AsyncGenerator[Row]:
        left_out: Counter[Fate] = Counter()
        async with aclosing(self.adecide(rows, keep, **strictness)) as decisions:
            async for decision in decisions:
                if _kept(decision, left_out):
                    yield decision.row

    def as_runnable(self) -> AnnotatorRunnable:
        from .integrations import AnnotatorRunnable

        return AnnotatorRunnable(self)

    def as_subgraph(self) -> CompiledStateGraph[PairState]:
        """A graph that reads `base` and `target` from the state and adds `annotation`."""
        from .integrations import pair_subgraph

        return pair_subgraph(self)

    def dataset_map(self) -> DatasetMap:
        """For `Dataset.map(..., batched=True)`: adds the column `annotation`."""
        from .integrations import DatasetMap

        return DatasetMap(self)

    def dataset_filter(
        self, keep: str | Iterable[str], **strictness: Unpack[Strictness]
    ) -> DatasetFilter:
        """For `Dataset.filter`, best with `batched=True`."""
        from .integrations import DatasetFilter

        return DatasetFilter(self, keep, strictness)

    def fingerprint(self) -> str:
        """A hash of the model, method, prompts and settings."""
        engine = self._engine()
        return engine.wait(engine.pipeline(frozenset())).fingerprint

    def close(self) -> None:
        """Release the models and the database. A later call opens them again."""
        with self._starting:
            if self._started:
                self._started[1]()
            self._started = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"settings": self.settings, "columns": self.columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._be_unstarted()

    def _be_unstarted(self) -> None:
        self._starting = threading.Lock()
        self._started = None

    def _engine(self) -> Engine:
        from .engine import Engine  # LangGraph takes most of a second to load.

        with self._starting:
            # A forked process inherits the engine, but not its thread.
            if not self._started or self._started[0].process_id != os.getpid():
                engine = Engine(self.settings)
                self._started = engine, weakref.finalize(self, engine.close)
            return self._started[0]

    async def _results(
        self, rows: Iterable[Row] | AsyncIterable[Row], wanted: frozenset[Label]
    ) -> AsyncGenerator[list[tuple[Row, Item]]]:
        if isinstance(rows, str | bytes | Path | Mapping):
            raise A3EError(f"Give an iterable of rows, not one {type(rows).__name__}.")
        engine = self._engine()
        pipeline = await engine.pipeline(wanted)

        async def judge(batch: list[Row]) -> list[tuple[Row, Item]]:
            outcomes = await engine.process([self._item(row) for row in batch], wanted)
            return [(row, outcome.result) for row, outcome in zip(batch, outcomes, strict=True)]

        batches = in_batches(rows, pipeline.batch_size)
        async with aclosing(overlapped(batches, judge, pipeline.overlap)) as results:
            async for result in results:
                yield result

    def _item(self, row: object) -> Item:
        try:
            if isinstance(row, Mapping):
                return stimuli.pair_in(row, self.columns)._asdict()
            if isinstance(row, tuple | list) and len(row) == 2:
                return Pair.of(*row)._asdict()
            raise RowError(f"a row is a mapping or a (base, target) pair, not {type(row).__name__}")
        except RowError as error:
            return {"error": str(error)}

    @staticmethod
    def _decision(sieve: nodes.Sieve, row: T, result: Item) -> Decision[T]:
        return Decision(row, Annotation.model_validate(result), *sieve.decide(result))


def _kept(decision: Decision[Any], left_out: Counter[Fate]) -> bool:
    """Rows that were left out without being judged are logged: the 1st, 10th, 100th and so on."""
    if decision.outcome in ("failed", "undecided"):
        left_out[decision.outcome] += 1
        if str(count := left_out[decision.outcome]).rstrip("0") == "1":
            message = "filter has left out %d %s row(s), which `decide` would yield. The last: %s"
            log.warning(message, count, decision.outcome, decision.reason)
    return decision.outcome == "kept"
