"""The state machines: a condition of the study, the labelling of analogies, the validity score."""

from typing import Any, Literal

from langgraph.graph import END, START, StateGraph

from a3e.models.model import Model
from a3e.nodes import spatial as steps
from a3e.prompts import Prompts
from a3e.schema import Item

from ..batch import Batch, Graph, Node, each
from ..pipeline import Pipeline, pace_for

_LABEL = ("label", "labelled_by", "label_error")
_TRIAL = ("response", "cut_off", "rejected", "choice", "from_prose", "analogy", *_LABEL)


def study_pipeline(
    name: str, asker: steps.Asker, prompts: Prompts, judge: Model | None = None
) -> Pipeline:
    """Generate and parse, again while the answer is invalid and retries are left; then label."""

    def may_retry(trial: Item) -> bool:
        return steps.needs_retry(trial, asker.retries)

    def after_parsing(state: Batch) -> Literal["retry", "find_analogy"]:
        return "retry" if any(map(may_retry, state["items"])) else "find_analogy"

    graph = StateGraph(Batch)
    graph.add_node("generate", each(steps.generate, asker, when=_is_unanswered))
    graph.add_node("parse", each(steps.parse))
    graph.add_node("retry", each(steps.retry, when=may_retry))
    graph.add_edge(START, "generate")
    graph.add_edge("generate", "parse")
    graph.add_conditional_edges("parse", after_parsing)
    graph.add_edge("retry", "generate")
    ending = {"find_analogy": each(steps.find_analogy, when=_was_asked_for_an_analogy)}
    if judge:
        ending["label"] = each(steps.label_trial, judge, prompts["spatial/label"])
    _finish_with(graph, ending, _TRIAL)
    recipe = _recipe(asker, prompts) | {"judge": judge and judge.recipe}
    return _pipeline(name, graph, recipe, asker.model, "response")


def label_pipeline(judge: Model, prompts: Prompts) -> Pipeline:
    graph = _single("label", each(steps.label, judge, prompts["spatial/label"]), _LABEL)
    recipe = judge.recipe | {"prompts": prompts.hashes}
    return _pipeline(f"spatial labels: {judge.chat.name}", graph, recipe, judge, "label")


def validity_pipeline(asker: steps.Asker, prompts: Prompts) -> Pipeline:
    graph = _single("weigh_ending", each(steps.weigh_ending, asker), ("validity",))
    name = f"spatial endings: {asker.model.chat.name}"
    return _pipeline(name, graph, _recipe(asker, prompts), asker.model, "validity")


def _is_unanswered(trial: Item) -> bool:
    return trial.get("response") is None


def _was_asked_for_an_analogy(trial: Item) -> bool:
    return trial.get("prompting") == "analogy"


def _single(name: str, node: Node, fields: tuple[str, ...]) -> Graph:
    graph = StateGraph(Batch)
    _finish_with(graph, {name: node}, fields)
    graph.add_edge(START, name)
    return graph


def _finish_with(graph: Graph, nodes: dict[str, Node], fields: tuple[str, ...]) -> None:
    graph.add_sequence([*nodes.items(), ("record", each(steps.record, fields))])
    graph.add_edge("record", END)


def _recipe(asker: steps.Asker, prompts: Prompts) -> dict[str, Any]:
    manner = {"retries": asker.retries, "prefill": asker.prefill, "base_model": asker.plain}
    return asker.model.recipe | manner | {"prompts": prompts.hashes}


def _pipeline(
    name: str, graph: Graph, recipe: dict[str, Any], model: Model, missing: str
) -> Pipeline:
    def failure(cause: str) -> Item:
        return {missing: None, "status": "failed", "error": cause}

    return Pipeline(name, graph, recipe, failure, **pace_for(model.settings.concurrency))
