"""Draws docs/graphs.md from the state machines: python -m a3e.evals.diagrams > docs/graphs.md"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace

from a3e import graphs, nodes
from a3e.prompts import Prompts
from a3e.settings import Settings

from .scripted import ScriptedServer

_HEADING = """# The state machines

Drawn from the code by `python -m a3e.evals.diagrams`. A dotted edge is a choice made at run time.
"""


async def draw_all() -> str:
    workspace = graphs.Workspace()
    with ScriptedServer() as server:
        try:
            pipelines = _pipelines(workspace, Settings(base_urls=(server.url,)))
            sections = [f"## {title}\n\n{_drawn(each)}" async for title, each in pipelines]
        finally:
            await workspace.close()
    return "\n".join([_HEADING, *sections])


async def _pipelines(
    workspace: graphs.Workspace, settings: Settings
) -> AsyncIterator[tuple[str, graphs.Pipeline]]:
    annotator = await graphs.annotation_pipeline(workspace, settings)
    yield "Annotation: `a3e`, `a3e-paper` and the embedded model", annotator
    yield "`--votes`", await graphs.annotation_pipeline(workspace, replace(settings, votes=3))
    yield "`--cascade`", graphs.cascade_pipeline(annotator, annotator, ())
    model = await workspace.language_model(settings)
    sieve = nodes.Sieve.of(settings, "True Analogy")
    yield "`synthesize`", graphs.synthesis.synthesis_pipeline(model, annotator, sieve, rounds=3)
    prompts = Prompts()
    asker = nodes.spatial.Asker(model, nodes.spatial.Wording.named(prompts, "analogy"))
    yield "`spatial run`", graphs.spatial.study_pipeline("", asker, prompts, judge=model)


def _drawn(pipeline: graphs.Pipeline) -> str:
    edges = [
        f"    {edge.source.strip('_')} {'-.->' if edge.conditional else '-->'} {edge.target}"
        for edge in pipeline.graph.compile().get_graph().edges
        if edge.target != "__end__"
    ]
    return "\n".join(["```mermaid", "flowchart LR", *edges, "```\n"])


if __name__ == "__main__":
    print(asyncio.run(draw_all()), end="")
