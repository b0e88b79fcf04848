"""An Annotator in the shapes that LangChain, LangGraph and Hugging Face Datasets take."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

import pyarrow as pa
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from a3e.schema import Annotation
from a3e.store import ANNOTATION_TYPE

from .annotator import Annotator, Strictness

_Row = Mapping[str, Any]


class AnnotatorRunnable(Runnable[_Row, Annotation]):
    """`batch` goes through the annotator's own batching, not through a thread for each row."""

    def __init__(self, annotator: Annotator) -> None:
        self._annotator = annotator

    def invoke(self, input: _Row, config: RunnableConfig | None = None, **_: Any) -> Annotation:
        return self._call_with_config(lambda row: self.batch([row])[0], input, config)

    def batch(self, inputs: list[_Row], *_: Any, **__: Any) -> list[Annotation]:
        return list(self._annotator.annotate_many(inputs))

    async def ainvoke(
        self, input: _Row, config: RunnableConfig | None = None, **_: Any
    ) -> Annotation:
        async def annotate(row: _Row) -> Annotation:
            return (await self.abatch([row]))[0]

        return await self._acall_with_config(annotate, input, config)

    async def abatch(self, inputs: list[_Row], *_: Any, **__: Any) -> list[Annotation]:
        return [annotation async for annotation in self._annotator.aannotate_many(inputs)]


class PairState(TypedDict):
    base: str
    target: str
    annotation: NotRequired[dict[str, Any]]
    """Plain JSON, which any checkpointer can store."""


class _Annotated(TypedDict):
    annotation: dict[str, Any]


def pair_subgraph(annotator: Annotator) -> CompiledStateGraph[PairState]:
    def annotate(state: PairState) -> _Annotated:
        annotation = annotator.annotate(state["base"], state["target"])
        return {"annotation": annotation.model_dump(mode="json")}

    async def aannotate(state: PairState) -> _Annotated:
        annotation = await annotator.aannotate(state["base"], state["target"])
        return {"annotation": annotation.model_dump(mode="json")}

    graph = StateGraph(PairState).add_node("annotate", RunnableLambda(annotate, aannotate))
    return graph.add_edge(START, "annotate").compile(name="a3e")


class _DatasetFunction:
    def __init__(self, annotator: Annotator) -> None:
        self._annotator = annotator
        # Datasets caches by a hash of the pickled function, which must change with the prompts.
        self._fingerprint = annotator.fingerprint()

    def _rows(self, data: _Row) -> tuple[list[_Row], bool]:
        """The stories of one row or of a batch, and which of the two it was."""
        names = self._annotator.columns.require(data.keys())
        columns = [data[name] for name in names]
        if isinstance(columns[0], Sequence) and not isinstance(columns[0], str):
            return [
                dict(zip(names, pair, strict=True)) for pair in zip(*columns, strict=True)
            ], True
        return [dict(zip(names, columns, strict=True))], False


class DatasetMap(_DatasetFunction):
    def __call__(self, data: _Row) -> dict[str, Any]:
        rows, batched = self._rows(data)
        results = [each.model_dump(mode="json") for each in self._annotator.annotate_many(rows)]
        # Under inferred types, no failure could follow a first batch that had none.
        column = list(pa.array(results, ANNOTATION_TYPE))
        kept = {"input_annotation": data["annotation"]} if "annotation" in data else {}
        return kept | {"annotation": column if batched else column[0]}


class DatasetFilter(_DatasetFunction):
    def __init__(self, annotator: Annotator, keep: str | Iterable[str], strictness: Strictness):
        super().__init__(annotator)
        self._keep = keep if isinstance(keep, str) else sorted(keep)
        self._strictness = strictness

    def __call__(self, data: _Row) -> list[bool] | bool:
        rows, batched = self._rows(data)
        kept = {id(row) for row in self._annotator.filter(rows, self._keep, **self._strictness)}
        verdicts = [id(row) in kept for row in rows]
        return verdicts if batched else verdicts[0]
