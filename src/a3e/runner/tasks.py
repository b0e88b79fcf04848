"""What a run is made of: a source of rows, and the task that is done for each."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from a3e.errors import A3EError, RowError
from a3e.graphs.annotation import METHODS, annotation_graph
from a3e.graphs.batching import ItemGraph
from a3e.jsontext import digest
from a3e.nodes.state import Context
from a3e.prompts.loader import Prompts
from a3e.schema import Annotation, Item, Label
from a3e.settings import Settings
from a3e.stimuli.pairs import PairLayout
from a3e.stimuli.reading import Data, is_stream, path_of, source_schema
from a3e.stimuli.records import Record
from a3e.store.outputs import file_digest
from a3e.store.runs import Row, Run

if TYPE_CHECKING:
    from .models import Models

_FOR_LANGUAGE_MODELS = (
    *("method", "votes", "cascade", "prompts"),
    *("temperature", "max_tokens", "extra_body", "thinking"),
)

Prepare = Callable[[dict[str, Any]], Item]
"""Picks from a row's fields all that the graph sees of it, or raises RowError.

It may instead give `{"result": ...}`, for a row that needs no graph.
"""


@dataclass(frozen=True)
class Source:
    """Ordered records with a digest: a file, a pipe, rows in memory or a stored run."""

    name: str
    digest: str | None
    """A hash of the content. A stream, which can be read only once, has none."""
    records: Iterable[Record]
    prepare: Prepare
    schema: bytes | None = None
    """The column types of a Parquet file or of a table in memory."""
    file_digest: str | None = None
    """Of the file that the rows come from, by which `resume` can tell that it has changed."""
    is_stored: bool = False
    """Whether the rows come from a run, and so have been sliced or planned already."""

    @classmethod
    def of(cls, data: Data | None, records: Iterable[Record], prepare: Prepare) -> Self:
        """`records` reads `data` lazily. A file is not opened yet, except to hash it."""
        if data is None:
            return cls("rows", None, (), prepare)
        if (path := path_of(data)) is None:
            return replace(cls.listed("rows", list(records), prepare), schema=source_schema(data))
        content = file_digest(path) if path.is_file() and not is_stream(path) else None
        return cls(str(path), content, records, prepare, file_digest=content)

    @classmethod
    def listed(cls, name: str, records: list[Record], prepare: Prepare = dict) -> Self:
        return cls(name, digest([record.text for record in records]), records, prepare)

    def opened(self) -> Self:
        """Read one row now, which reports a wrong file before any model is loaded."""
        if isinstance(self.records, list):
            return self
        records = iter(self.records)
        records = chain(list(islice(records, 1)), records)
        schema = source_schema(Path(self.name)) if self.digest else None
        return replace(self, records=records, schema=schema)

    def stored_in(self, run: Run) -> Self:
        """The same rows, as the run has them."""
        records = (Record(row.place, row.fields, row.body, row.error) for row in run.rows())
        name, content, file = (
            run.input or "",
            run.key.partition(":")[2],
            run.rerun.get("file_digest"),
        )
        return type(self)(name, content, records, self.prepare, run.schema, file, is_stored=True)

    def item(self, row: Row) -> Item:
        try:
            if row.error:
                raise RowError(row.error)
            return self.prepare(json.loads(row.body))
        except RowError as problem:
            return {"error": f"{row.place}: {problem}"}


def pair_source(data: Data | None, layout: PairLayout) -> Source:
    records = () if data is None else layout.read(data)
    return Source.of(data, records, lambda row: layout.pair_in(row)._asdict())


@dataclass(frozen=True, kw_only=True)
class Task:
    """A graph, and all that decides its results."""

    kind: str
    """Such as `annotation` or `synthesis`. It tells readers what a stored run holds."""
    name: str
    """For people to read."""
    method: str | None = None
    model: str | None = None
    graph: ItemGraph
    """For one item. A RowError that leaves it fails that row alone."""
    context: Any
    """The graph's runtime context: its models and prompts."""
    recipe: dict[str, Any]
    """All but the item that decides a result: method, models, prompt hashes and settings."""
    identities: tuple[object, ...]
    """Of the models that it asks, whose earlier work `--fresh` retires."""
    result: str = "result"
    """The field of the final state that holds the result. One with an `error` is a failure."""
    failure: Callable[[str], Item]
    """Makes the result of a row that failed, from its cause."""
    field: str | None = None
    """The output field that holds the result. Without one, its fields join the row's own."""
    parallel: int
    """How many steps under way, each a node at work on one row, keep its models busy."""
    batch_size: int = 0
    """How many rows are checkpointed and stored together. By default, a share of `parallel`."""

    @cached_property
    def fingerprint(self) -> str:
        return digest(version("a3e"), self.name, self.recipe)

    @property
    def rows_per_batch(self) -> int:
        return self.batch_size or max(4, min(32, self.parallel // 4))

    def key(self, item: Item) -> str:
        """What the item's result is stored under."""
        return digest(self.fingerprint, item)


def annotation_task(models: Models, settings: Settings, wanted: Collection[Label] = ()) -> Task:
    """`wanted` lets a cascade spare the pairs that clearly have none of those labels."""
    check_annotation_settings(settings)
    if not settings.names_language_model:
        embedded = models.embedded(settings.embedded)
        return _annotation(
            embedded.name,
            method="embedded",
            model=settings.embedded and settings.embedded.name,
            graph=annotation_graph(settings),
            context=Context(embedded=embedded),
            recipe={"method": "a3e", "model": embedded.identity},
            identities=(embedded.identity,),
            parallel=2 * embedded.batch_size,
            batch_size=embedded.batch_size,
        )
    loader = Prompts(settings.prompts)
    prompts = {stage: loader[name] for stage, name in METHODS[settings.method].prompts.items()}
    model = models.language_model(settings, "annotator:")
    first = models.embedded(settings.embedded) if settings.cascade else None
    context = Context(model, prompts, f"{settings.method}:{model.chat.name}")
    recipe = {"method": settings.method, "votes": settings.votes, "prompts": loader.hashes}
    cascade = {"cascade": first.identity, "wanted": sorted(wanted)} if first else {}
    return _annotation(
        context.annotator + f" ({settings.votes} votes)" * (settings.votes > 1),
        method=settings.method,
        model=model.chat.name,
        graph=annotation_graph(settings, wanted),
        context=replace(context, embedded=first) if first else context,
        recipe=recipe | model.recipe | cascade,
        identities=(model.chat.identity,),
        parallel=settings.concurrency + (2 * first.batch_size if first else 0),
    )


def _annotation(name: str, **fields: Any) -> Task:
    failure = partial(Annotation.failed, name)
    kind = "annotation"
    return Task(kind=kind, name=name, result=kind, field=kind, failure=failure, **fields)


def check_annotation_settings(settings: Settings) -> None:
    """An option that would be ignored is refused, so that no result passes for what it is not."""
    if settings.method not in METHODS:
        raise A3EError(
            f"There is no method {settings.method!r}. Choose from: {', '.join(METHODS)}."
        )
    if not settings.names_language_model:
        for name in _FOR_LANGUAGE_MODELS:
            if getattr(settings, name) != getattr(Settings, name):
                option = f"--{name.replace('_', '-')}"
                raise A3EError(
                    f"{option} needs a language model. Name one with --model or --base-url."
                )
    elif settings.embedded and not settings.cascade:
        raise A3EError("--embedded goes with a language model only under --cascade.")
    elif settings.votes > 1 and not settings.sampling_temperature:
        raise A3EError("At temperature 0 all --votes would be the same. Raise --temperature.")
