"""A task is a graph, and all that decides its results."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from a3e.errors import A3EError
from a3e.graphs.annotation import METHODS, annotation_graph
from a3e.graphs.batching import ItemGraph
from a3e.jsontext import digest
from a3e.nodes.state import Context
from a3e.prompts.loader import Prompts
from a3e.schema import Annotation, Item, Label
from a3e.settings import Settings

if TYPE_CHECKING:
    from .models import Models

_FOR_LANGUAGE_MODELS = (
    *("method", "votes", "cascade", "prompts"),
    *("temperature", "max_tokens", "extra_body", "thinking"),
)


@dataclass(frozen=True, kw_only=True)
class Task:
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
