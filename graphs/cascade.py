"""The embedded model first, and a language model for the pairs that it cannot settle."""

from collections.abc import Collection
from dataclasses import replace

from langgraph.graph import START, StateGraph

from a3e.nodes import rules_out
from a3e.schema import Item, Label

from .batch import Batch, nested, together
from .pipeline import Pipeline


def cascade_pipeline(first: Pipeline, second: Pipeline, wanted: Collection[Label]) -> Pipeline:
    first_look, second_opinion = nested(first.graph), nested(second.graph)

    async def screen(pairs: list[Item]) -> list[Item]:
        # A pair that the first model cannot read is left for the second, not failed.
        results = [pair.get("result") for pair in await first_look(pairs)]
        return [{"result": each} if each and _settles(each, wanted) else {} for each in results]

    graph = StateGraph(Batch)
    graph.add_node("embedded_model", together(screen))
    graph.add_node("language_model", together(second_opinion, lambda pair: "result" not in pair))
    graph.add_edge(START, "embedded_model")
    graph.add_edge("embedded_model", "language_model")
    recipe = second.recipe | {"cascade": first.recipe, "wanted": sorted(wanted)}
    return replace(second, graph=graph, recipe=recipe, overlap=2 * second.overlap)


def _settles(result: Item, wanted: Collection[Label]) -> bool:
    return rules_out(result, wanted) if wanted else not result["needs_review"]
