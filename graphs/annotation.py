"""The state machines that annotate one pair: the methods, votes on one, and the cascade."""

import operator
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, Protocol

from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Overwrite, Send

from a3e.errors import RowError
from a3e.nodes import embedded, paper
from a3e.nodes.conclusion import conclude, tally_votes
from a3e.nodes.entity_analysis import analyse_entities
from a3e.nodes.filtering import rules_out
from a3e.nodes.relational_alignment import align_relations
from a3e.nodes.sentence_mapping import map_sentences
from a3e.nodes.state import Context, PairInput, PairOutput, PairState
from a3e.schema import Item, Label
from a3e.settings import Settings

STAGES = ("entity_analysis", "sentence_mapping", "relational_alignment")


class Node(Protocol):
    def __call__(self, state: PairState, runtime: Runtime[Context]) -> Awaitable[PairState]: ...


Graph = StateGraph[Any, Context, PairInput, PairOutput]
Adapt = Callable[[Node], Any]
"""Wraps each node that needs the context, for a caller that supplies it another way."""


@dataclass(frozen=True)
class Method:
    nodes: tuple[Node, ...]
    """The three stages and the conclusion, or one question and the conclusion."""
    prompts: Mapping[str, str]
    """The template of each stage."""


def _paper(without: str | None = None) -> Method:
    """The stage that `without` names is asked as a bare question, with no example or guidance."""
    nodes = paper.analyse_entities, paper.map_sentences, paper.align_relations
    prompts = {each: f"{'ablations' if each == without else 'paper'}/{each}" for each in STAGES}
    return Method((*nodes, paper.conclude_by_count), prompts)


def _baseline(*, reasoning: bool, examples: int = 0) -> Method:
    ask = partial(paper.ask_for_label, reasoning=reasoning, examples=examples)
    return Method((ask, conclude), {"label": "baselines/label"})


EMBEDDED = Method(
    (
        embedded.analyse_entities,
        embedded.map_sentences,
        embedded.align_relations,
        embedded.conclude,
    ),
    prompts={},
)
METHODS = {
    "a3e": Method(
        (analyse_entities, map_sentences, align_relations, conclude),
        {stage: f"a3e/{stage}" for stage in STAGES},
    ),
    "a3e-paper": _paper(),
    "zero-shot": _baseline(reasoning=False),
    "zero-shot-cot": _baseline(reasoning=True),
    "one-shot-cot": _baseline(reasoning=True, examples=1),
    "three-shot-cot": _baseline(reasoning=True, examples=3),
    **{f"no-{stage.replace('_', '-')}": _paper(without=stage) for stage in STAGES},
}


def annotation_graph(
    settings: Settings, wanted: Collection[Label] = (), adapt: Adapt = lambda node: node
) -> Graph:
    """`wanted` lets a cascade spare the pairs that clearly have none of those labels."""
    if not settings.names_language_model:
        return method_graph(EMBEDDED, adapt)
    graph = method_graph(METHODS[settings.method], adapt)
    if settings.votes > 1:
        graph = voting_graph(graph, settings.votes)
    return (
        cascade_graph(method_graph(EMBEDDED, adapt), graph, wanted) if settings.cascade else graph
    )


def method_graph(method: Method, adapt: Adapt) -> Graph:
    graph = _new_graph(PairState)
    if len(method.nodes) == 2:
        question, conclusion = method.nodes
        graph.add_node("question", adapt(_stage("question", question)))
        graph.add_node("conclusion", adapt(conclusion))
        graph.add_edge(START, "question").add_edge("question", "conclusion")
        return graph.add_edge("conclusion", END)

    entities, mapping, alignment, conclusion = method.nodes
    first = ["entity_analysis", "sentence_mapping"]
    graph.add_node("entity_analysis", adapt(_stage("entity_analysis", entities)))
    graph.add_node("sentence_mapping", adapt(_stage("sentence_mapping", mapping)))
    graph.add_node("relational_alignment", adapt(_stage("relational_alignment", alignment, first)))
    graph.add_node("conclusion", adapt(conclusion))

    graph.add_edge(START, "entity_analysis")
    graph.add_edge(START, "sentence_mapping")
    graph.add_edge(first, "relational_alignment")
    graph.add_edge("relational_alignment", "conclusion")
    return graph.add_edge("conclusion", END)


class VotingState(PairOutput):
    votes: Annotated[list[Item], operator.add]


def voting_graph(method: Graph, votes: int) -> Graph:
    def fan_out(state: VotingState) -> list[Send]:
        pair = {"base": state.get("base"), "target": state.get("target")}
        return [Send("sample", pair | {"sample": number}) for number in range(votes)]

    def tally(state: VotingState) -> Item:
        return {"annotation": tally_votes(state["votes"]), "votes": Overwrite([])}

    as_vote = _inline(lambda state: {"votes": [state["annotation"]]})
    graph = _new_graph(VotingState)
    graph.add_node("sample", method.compile() | as_vote).add_node("tally", _inline(tally))
    graph.add_conditional_edges(START, _inline(fan_out), ["sample"])
    return graph.add_edge("sample", "tally").add_edge("tally", END)


def cascade_graph(first: Graph, second: Graph, wanted: Collection[Label]) -> Graph:
    """A pair that the first model cannot read goes to the second, like one that it is unsure of."""

    def route(state: PairOutput) -> Literal["language_model", "__end__"]:
        annotation = state["annotation"]
        is_sure = annotation["label"] and not annotation["needs_review"]
        is_settled = rules_out(annotation, wanted) if wanted else is_sure
        return "__end__" if is_settled else "language_model"

    graph = _new_graph(PairOutput)
    graph.add_node("embedded_model", first.compile()).add_node("language_model", second.compile())
    graph.add_edge(START, "embedded_model").add_edge("language_model", END)
    return graph.add_conditional_edges("embedded_model", _inline(route), ["language_model", END])


def _new_graph(state: type[Any]) -> Graph:
    return StateGraph(state, Context, input_schema=PairInput, output_schema=PairOutput)


def _stage(name: str, step: Node, needs: Collection[str] = ()) -> Node:
    """A step that fails notes its error, and one that needs it passes the pair on."""

    async def node(state: PairState, runtime: Runtime[Context]) -> PairState:
        try:
            is_skipped = any(state["errors"][earlier] for earlier in needs)
            return {"errors": {name: None}, **({} if is_skipped else await step(state, runtime))}
        except RowError as error:
            return {"errors": {name: f"{name.replace('_', ' ')}: {error}"}}

    return node


def _inline(function: Callable[[Any], Any]) -> RunnableLambda[Any, Any]:
    """For blocking and async callers alike. A plain function would cost the latter a thread."""

    async def twin(state: Any) -> Any:
        return function(state)

    return RunnableLambda(function, twin)
