"""The state machines for one trial of the spatial study, one analogy and one prompt ending."""

from collections.abc import Callable
from typing import Any, Literal

from langgraph.graph import END, START
from langgraph.runtime import Runtime

from a3e.nodes.spatial import trials
from a3e.nodes.spatial.trials import StudyContext, TrialState

from .batching import ItemGraph


def after_parsing(
    state: TrialState, runtime: Runtime[StudyContext]
) -> Literal["retry", "find_analogy", "record"]:
    if not state["choice"] and len(state.get("rejected", ())) < runtime.context.retries:
        return "retry"
    return "find_analogy" if state.get("prompting") == "analogy" else "record"


def after_finding(state: TrialState, runtime: Runtime[StudyContext]) -> Literal["label", "record"]:
    return "label" if runtime.context.judge else "record"


def trial_graph() -> ItemGraph:
    """Generate and parse, again while the answer is invalid and retries are left; then label."""
    graph = ItemGraph(TrialState, StudyContext)
    graph.add_node("generate", trials.generate)
    graph.add_node("parse", trials.parse)
    graph.add_node("retry", trials.retry)
    graph.add_node("find_analogy", trials.find_analogy)
    graph.add_node("label", trials.label_trial)
    graph.add_node("record", trials.record)

    graph.add_edge(START, "generate")
    graph.add_edge("generate", "parse")
    graph.add_conditional_edges("parse", after_parsing)
    graph.add_edge("retry", "generate")
    graph.add_conditional_edges("find_analogy", after_finding)
    return graph.add_edge("label", "record").add_edge("record", END)


def step_graph(step: Callable[..., Any]) -> ItemGraph:
    """One step, whose update is the result."""

    async def node(state: TrialState, runtime: Runtime[StudyContext]) -> TrialState:
        return {"result": await step(state, runtime) | {"status": "ok"}}

    graph = ItemGraph(TrialState, StudyContext).add_node(step.__name__, node)
    return graph.add_edge(START, step.__name__).add_edge(step.__name__, END)
