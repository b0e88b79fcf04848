"""The A3E graph on the embedded model."""

import asyncio

from a3e import nodes
from a3e.models.embedded.model import EmbeddedModel
from a3e.nodes import embedded
from a3e.settings import Settings

from .a3e import wire_a3e
from .batch import each
from .pipeline import Pipeline, failed_annotation


async def embedded_pipeline(settings: Settings) -> Pipeline:
    model = await asyncio.to_thread(EmbeddedModel, settings.embedded)
    name = model.name
    graph = wire_a3e(
        entities=each(embedded.analyse_entities, model),
        mapping=each(embedded.map_sentences, model),
        alignment=each(embedded.align_relations, model),
        conclusion=each(nodes.conclude, name),
    )
    recipe: dict[str, object] = {"method": "a3e", "model": model.identity}
    return Pipeline(name, graph, recipe, failed_annotation(name), batch_size=model.batch_size)
