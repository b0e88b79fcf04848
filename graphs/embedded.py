"""The A3E graph on the embedded model."""

import asyncio
from collections.abc import Callable

from a3e import nodes
from a3e.models import embedded
from a3e.schema import Item
from a3e.settings import Settings

from .a3e import wire_a3e
from .batch import Node, each, together
from .pipeline import Pipeline, failed_annotation


async def embedded_pipeline(settings: Settings) -> Pipeline:
    saved = embedded.read_saved(settings.embedded)
    model = await asyncio.to_thread(embedded.shipped_model)
    name = f"embedded:{settings.embedded.name}" if settings.embedded else "embedded"
    graph = wire_a3e(
        entities=_in_thread(nodes.embedded.analyse_entities, model),
        mapping=_in_thread(nodes.embedded.map_sentences, model),
        alignment=_in_thread(nodes.embedded.align_relations, model, embedded.Heads.of(saved)),
        conclusion=each(nodes.conclude, name),
    )
    size = model.hardware.pairs_per_batch
    return Pipeline(name, graph, _recipe(saved), failed_annotation(name), batch_size=size)


def _in_thread(step: Callable[..., list[Item]], *arguments: object) -> Node:
    """Off the event loop, which must stay free for signals, progress and a cascade's calls."""
    return together(lambda pairs: asyncio.to_thread(step, pairs, *arguments))


def _recipe(saved: embedded.Saved) -> dict[str, object]:
    bases = " and ".join("@".join(each) for each in (embedded.ENCODER, embedded.JUDGE))
    return {"method": "a3e", "model": f"embedded {saved.digest} on {bases}"}
