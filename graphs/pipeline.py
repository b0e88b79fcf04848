"""A graph, with all that the runner needs to know about it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

from a3e.jsontext import digest
from a3e.schema import Annotation, Item

from .batch import Graph

BATCH_SIZE = 32
_REQUESTS_WAITING_PER_SLOT = 6


@dataclass(frozen=True)
class Pipeline:
    name: str
    graph: Graph
    recipe: dict[str, Any]
    """Everything but the row that decides a result: method, model, prompt hashes and settings."""
    failure: Callable[[str], Item]
    """Makes the result of a row that failed, from its cause."""
    batch_size: int = BATCH_SIZE
    overlap: int = 2
    """How many batches are worked on at once."""

    @cached_property
    def fingerprint(self) -> str:
        return digest(version("a3e"), self.name, self.recipe)

    def key(self, item: Item) -> str:
        """What the item's result is stored under."""
        return digest(self.fingerprint, item)


def pace_for(concurrency: int) -> dict[str, int]:
    """Enough batches at once that a server never idles while some wait for a straggler."""
    size = max(8, min(concurrency, BATCH_SIZE))
    return {"batch_size": size, "overlap": 1 + _REQUESTS_WAITING_PER_SLOT * concurrency // size}


def failed_annotation(annotator: str) -> Callable[[str], Item]:
    return lambda cause: Annotation(status="failed", annotator=annotator, error=cause).model_dump()
