"""The state machine for one target: write, screen, annotate, review, and again after a miss."""

from typing import Literal

from langgraph.graph import END, START
from langgraph.runtime import Runtime

from a3e.nodes import synthesis
from a3e.nodes.synthesis import SynthesisContext, TargetInput, TargetState

from .batching import ItemGraph


def after_screening(state: TargetState) -> Literal["annotate", "review"]:
    return "review" if state.get("objection") else "annotate"


def after_review(
    state: TargetState, runtime: Runtime[SynthesisContext]
) -> Literal["write", "record"]:
    attempts = state["attempts"]
    is_over = attempts[-1]["outcome"] in ("accepted", "failed")
    return "record" if is_over or len(attempts) >= runtime.context.rounds else "write"


def synthesis_graph(annotation: ItemGraph) -> ItemGraph:
    """`annotation` takes the two stories and nothing else of the state, so it judges blind."""
    graph = ItemGraph(TargetState, SynthesisContext, input_schema=TargetInput)
    graph.add_node("write", synthesis.write_target)
    graph.add_node("screen", synthesis.screen_target)
    graph.add_node("annotate", annotation)
    graph.add_node("review", synthesis.review_annotation)
    graph.add_node("record", synthesis.record_attempts)

    graph.add_edge(START, "write")
    graph.add_edge("write", "screen")
    graph.add_conditional_edges("screen", after_screening)
    graph.add_edge("annotate", "review")
    graph.add_conditional_edges("review", after_review)
    return graph.add_edge("record", END)
