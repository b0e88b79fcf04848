"""An Annotator in the shapes that LangChain, LangGraph and Hugging Face Datasets take."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.graph import END
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime

from .errors import A3EError
from .graphs.annotation import Node, Wiring, annotation_graph, interrupts_in
from .jsontext import to_json
from .nodes.state import AnnotatedPair, PairState
from .runner.runner import Runner
from .runner.tasks import Task, check_annotation_settings
from .schema import Annotation, Pair
from .settings import Settings
from .stimuli.pairs import PairLayout
from .stimuli.reading import rows_of
from .store.jobs import Result
from .store.runs import free_name

if TYPE_CHECKING:
    import pyarrow as pa

_Row = Mapping[str, Any]


class AnnotatorRunnable(Runnable[_Row, Annotation]):
    """`batch` goes through the annotator's own batching, not through a thread for each row."""

    def __init__(self, annotator: Any) -> None:
        self._annotator = annotator

    def invoke(self, input: _Row, config: RunnableConfig | None = None, **_: Any) -> Annotation:
        return self._call_with_config(lambda row: self.batch([row])[0], input, config)

    def batch(self, inputs: list[_Row], *_: Any, **options: Any) -> list[Annotation]:
        with _collecting(len(inputs), options) as results:
            results.extend(self._annotator.annotate_many(inputs))
        return results

    async def ainvoke(
        self, input: _Row, config: RunnableConfig | None = None, **_: Any
    ) -> Annotation:
        async def annotate(row: _Row) -> Annotation:
            return (await self.abatch([row]))[0]

        return await self._acall_with_config(annotate, input, config)

    async def abatch(self, inputs: list[_Row], *_: Any, **options: Any) -> list[Annotation]:
        with _collecting(len(inputs), options) as results:
            async for annotation in self._annotator.aannotate_many(inputs):
                results.append(annotation)
        return results


@contextmanager
def _collecting(count: int, options: Mapping[str, Any]) -> Iterator[list[Any]]:
    """Under `return_exceptions`, an error that stops the work stands for each row that is left."""
    results: list[Any] = []
    try:
        yield results
    except A3EError as error:
        if not options.get("return_exceptions"):
            raise
        results += [error] * (count - len(results))


def subgraph(
    settings: Settings, open_task: Callable[[], tuple[Runner, Task]], options: Mapping[str, Any]
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """The annotation graph, with its nodes tied to an annotator's models and event loop.

    A parent graph has a runtime context of its own, and may be called with or without a loop.
    """

    def adapt(node: Node) -> RunnableLambda[PairState, PairState]:
        def call(state: PairState) -> PairState:
            runner, task = open_task()
            return runner.thread.wait(run(state, task))

        async def acall(state: PairState) -> PairState:
            runner, task = await asyncio.to_thread(open_task)
            return await runner.thread.call(run(state, task))

        async def run(state: PairState, task: Task) -> PairState:
            return await node(state, Runtime(context=task.context))

        return RunnableLambda(call, acall)

    def record(state: AnnotatedPair) -> None:
        runner, task = open_task()
        annotation, pair = state["annotation"], {name: state.get(name) for name in Pair._fields}
        runner.record(task, pair, Result(not annotation["error"], to_json(annotation)))

    check_annotation_settings(settings)
    graph = annotation_graph(
        settings, wiring=Wiring(adapt, "record" if settings.db else END, options)
    )
    if settings.db:
        graph.add_node("record", record).add_edge("record", END)
    own: dict[str, Any] = {"name": "a3e", **options, **interrupts_in(graph, options)}
    return graph.compile(**own)


class _DatasetFunction:
    def __init__(self, annotator: Any, layout: PairLayout, batched: bool | None) -> None:
        self._annotator, self._layout, self._batched = annotator, layout, batched

    def __getstate__(self) -> dict[str, Any]:
        # Datasets caches by a hash of the pickled function, and would keep failed rows for good.
        return vars(self) | {"_never_cached": uuid.uuid4().hex}

    def _is_batch(self, data: _Row) -> bool | None:
        """None where it may as well be one row, whose stories are lists of sentences."""
        if self._batched is not None:
            return self._batched
        if not isinstance(data, dict):
            from datasets.formatting.formatting import LazyBatch

            return isinstance(data, LazyBatch)
        lengths = {_length(column) for column in data.values()}
        return None if len(lengths) == 1 and None not in lengths else False

    def _stories(self, data: _Row, is_batch: bool) -> list[_Row]:
        names = self._layout.columns.require(data.keys())
        columns = [data[name] if is_batch else [data[name]] for name in names]
        return [dict(zip(names, pair, strict=True)) for pair in zip(*columns, strict=True)]


class DatasetMap(_DatasetFunction):
    """Made by `Annotator.dataset_map`."""

    def __call__(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return self._with_column(data)
        is_batch = self._is_batch(data) is not False
        column = self._column(self._stories(data, is_batch))
        # A Dataset stores each row, and needs its type. A stream hands it on as it is.
        first = None if is_batch else column.typed()[0] if type(data) is not dict else column[0]
        kept = {free_name("annotation", data): data["annotation"]} if "annotation" in data else {}
        return kept | {"annotation": column if is_batch else first}

    def _column(self, rows: Any) -> _Annotations:
        annotations = self._annotator.annotate_many(rows)
        return _Annotations(each.model_dump(mode="json") for each in annotations)

    def _with_column(self, frame: Any) -> pa.Table:
        import pyarrow as pa

        table = pa.table(frame)
        taken = table.column_names
        names = [free_name(name, taken) if name == "annotation" else name for name in taken]
        return table.rename_columns(names).append_column("annotation", self._column(table).typed())


class _Annotations(list[dict[str, Any]]):
    """Under inferred types, no failure could follow a first batch that had none."""

    def typed(self) -> pa.Array:
        import pyarrow as pa

        from .store.parquet import ANNOTATION_TYPE

        return pa.array(list(self), ANNOTATION_TYPE)

    def __arrow_array__(self, type: object = None) -> pa.Array:
        return self.typed()


class DatasetFilter(_DatasetFunction):
    """Made by `Annotator.dataset_filter`."""

    def __init__(
        self, annotator: Any, layout: PairLayout, batched: bool | None, rule: Mapping[str, Any]
    ) -> None:
        super().__init__(annotator, layout, batched)
        self._rule = rule

    def __call__(self, data: Any) -> Sequence[bool] | bool:
        if not isinstance(data, Mapping):
            return self._verdicts(list(rows_of(data)))
        verdicts = _Verdicts(lambda is_batch: self._verdicts(self._stories(data, is_batch)))
        is_batch = self._is_batch(data)
        return verdicts if is_batch is None else list(verdicts) if is_batch else bool(verdicts)

    def _verdicts(self, rows: list[_Row]) -> list[bool]:
        kept = {id(row) for row in self._annotator.filter(rows, **self._rule)}
        return [id(row) in kept for row in rows]


class _Verdicts(Sequence[bool]):
    """Judges its input as one row when asked for its truth, and as a batch when read as a list."""

    def __init__(self, judge: Callable[[bool], list[bool]]) -> None:
        self._judge = judge

    @cached_property
    def _of_batch(self) -> list[bool]:
        return self._judge(True)

    def __bool__(self) -> bool:
        return self._judge(False)[0]

    def __len__(self) -> int:
        return len(self._of_batch)

    def __getitem__(self, index: Any) -> Any:
        return self._of_batch[index]


def _length(column: object) -> int | None:
    is_one_value = isinstance(column, str | bytes | Mapping) or getattr(column, "ndim", 1) == 0
    return len(column) if isinstance(column, Sized) and not is_one_value else None
