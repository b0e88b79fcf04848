"""Draws docs/graphs.md from the state machines: python -m a3e.evals.diagrams > docs/graphs.md"""

from typing import Any

from langgraph.graph import StateGraph

from a3e.graphs.annotation import annotation_graph
from a3e.graphs.spatial import trial_graph
from a3e.graphs.synthesis import synthesis_graph
from a3e.settings import Settings

_HEADING = """# The state machines

Each graph is for one pair, target or trial. A dotted edge is a choice made at run time. They are
drawn from the code by `python -m a3e.evals.diagrams`.
"""


def draw_all() -> str:
    graphs: dict[str, StateGraph[Any, Any, Any, Any]] = {
        "Annotation: `a3e`, `a3e-paper` and the embedded model": annotation_graph(Settings()),
        "`--votes`": annotation_graph(Settings(model="any", votes=3)),
        "`--cascade`": annotation_graph(Settings(model="any", cascade=True)),
        "`synthesize`": synthesis_graph(),
        "`spatial run`": trial_graph(),
    }
    return "\n".join(
        [_HEADING, *(f"## {title}\n\n{_drawn(each)}" for title, each in graphs.items())]
    )


def _drawn(graph: StateGraph[Any, Any, Any, Any]) -> str:
    edges = [
        f"    {edge.source.strip('_')} {'-.->' if edge.conditional else '-->'} {edge.target}"
        for edge in graph.compile().get_graph().edges
        if edge.target != "__end__"
    ]
    return "\n".join(["```mermaid", "flowchart LR", *edges, "```\n"])


if __name__ == "__main__":
    print(draw_all(), end="")
