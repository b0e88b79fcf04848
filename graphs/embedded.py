"""The A3E graph on the embedded model."""

import asyncio
from functools import partial

from a3e import nodes
from a3e.models import embedded
from a3e.settings import Settings

from .a3e import wire_a3e
from .batch import Node, each, together
from .pipeline import Pipeline, failed_annotation


async def embedded_pipeline(settings: Settings) -> Pipeline:
    saved = embedded.read_saved(settings.embedded)
    model = await asyncio.to_thread(embedded.shipped_model)
    name = f"embedded:{settings.embedded.name}" if settings.embedded else "embedded"
    asking = partial(_asking, model, embedded.Heads.of(saved))
    graph = wire_a3e(
        entities=asking(nodes.embedded.analyse_entities),
        mapping=asking(nodes.embedded.map_sentences),
        alignment=asking(nodes.embedded.align_relations),
        conclusion=each(nodes.conclude, name),
    )
    size = model.hardware.pairs_per_batch
    return Pipeline(name, graph, _recipe(saved), failed_annotation(name), batch_size=size)


def _asking(
    model: embedded.EmbeddedModel, heads: embedded.Heads, step: nodes.embedded.Step
) -> Node:
    """Off the event loop, which must stay free for signals, progress and a cascade's calls."""
    return together(lambda pairs: asyncio.to_thread(nodes.embedded.ask, pairs, step, model, heads))


def _recipe(saved: embedded.Saved) -> dict[str, object]:
    bases = " and ".join("@".join(each) for each in (embedded.ENCODER, embedded.JUDGE))
    return {"method": "a3e", "model": f"embedded {saved.digest} on {bases}"}
