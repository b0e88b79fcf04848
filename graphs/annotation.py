"""The state machines that annotate one pair: the methods, votes on one, and the cascade."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

from langgraph.graph import END, START
from langgraph.runtime import Runtime
from langgraph.types import Send

from a3e.errors import RowError
from a3e.nodes import embedded, paper
from a3e.nodes.conclusion import cast_vote, conclude, tally_votes
from a3e.nodes.entity_analysis import analyse_entities
from a3e.nodes.filtering import rules_out
from a3e.nodes.relational_alignment import align_relations
from a3e.nodes.sentence_mapping import map_sentences
from a3e.nodes.state import (
    AnnotatedPair,
    Context,
    PairInput,
    PairOutput,
    PairState,
    Votes,
    VotingState,
)
from a3e.schema import Label
from a3e.settings import Settings

from .batching import ItemGraph

STAGES = ("entity_analysis", "sentence_mapping", "relational_alignment")
_OTHER_NODES = ("question", "conclusion", "sample", "tally", "embedded_model", "language_model")
_AS_JSON = {"retry_as_json": "retry_as_json"}


class Node(Protocol):
    def __call__(self, state: PairState, runtime: Runtime[Context]) -> Awaitable[PairState]: ...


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
    return Method((*nodes, paper.conclude_by_count), prompts | _AS_JSON)


def _baseline(*, reasoning: bool, examples: int = 0) -> Method:
    ask = partial(paper.ask_for_label, reasoning=reasoning, examples=examples)
    return Method((ask, conclude), {"label": "baselines/label"} | _AS_JSON)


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


@dataclass(frozen=True)
class Wiring:
    """What a caller who embeds the graph in another may change."""

    adapt: Callable[[Any], Any] = lambda node: node
    """Wraps each node, to supply its context another way."""
    end: str = END
    """The node that follows the annotation."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The caller's options for `compile`, whose interrupts reach nested graphs too."""


def annotation_graph(
    settings: Settings, wanted: Collection[Label] = (), wiring: Wiring | None = None
) -> ItemGraph:
    """`wanted` lets a cascade spare the pairs that clearly have none of those labels."""
    wiring = wiring or Wiring()
    if not settings.names_language_model:
        return method_graph(EMBEDDED, wiring)
    if settings.cascade:
        return cascade_graph(replace(settings, cascade=False), wanted, wiring)
    method = METHODS[settings.method]
    if settings.votes > 1:
        return voting_graph(method, settings.votes, wiring)
    return method_graph(method, wiring)


def method_graph(method: Method, wiring: Wiring, output: type[Any] = PairOutput) -> ItemGraph:
    graph, adapt = _new_graph(PairState, output), wiring.adapt
    if len(method.nodes) == 2:
        question, conclusion = method.nodes
        graph.add_node("question", adapt(_stage("question", question)))
        graph.add_node("conclusion", adapt(conclusion))
        graph.add_edge(START, "question").add_edge("question", "conclusion")
        return graph.add_edge("conclusion", wiring.end)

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
    return graph.add_edge("conclusion", wiring.end)


def voting_graph(method: Method, votes: int, wiring: Wiring) -> ItemGraph:
    def fan_out(state: VotingState) -> list[Send]:
        pair = {"base": state.get("base"), "target": state.get("target")}
        return [Send("sample", pair | {"vote_number": number}) for number in range(votes)]

    sample = method_graph(method, replace(wiring, end="vote"), output=Votes)
    sample.add_node("vote", wiring.adapt(cast_vote)).add_edge("vote", END)
    graph = _new_graph(VotingState)
    graph.add_node("sample", sample, **interrupts_in(sample, wiring.options))
    graph.add_node("tally", wiring.adapt(tally_votes))
    graph.add_conditional_edges(START, fan_out, ["sample"])
    return graph.add_edge("sample", "tally").add_edge("tally", wiring.end)


def cascade_graph(second: Settings, wanted: Collection[Label], wiring: Wiring) -> ItemGraph:
    """A pair that the embedded model cannot read goes on, like one that it is unsure of."""

    def route(state: AnnotatedPair) -> str:
        annotation = state["annotation"]
        is_sure = annotation["label"] and not annotation["needs_review"]
        is_settled = rules_out(annotation, wanted) if wanted else is_sure
        return wiring.end if is_settled else "language_model"

    graph, own = _new_graph(AnnotatedPair), replace(wiring, end=END)
    for name, judge in (
        ("embedded_model", method_graph(EMBEDDED, own)),
        ("language_model", annotation_graph(second, wiring=own)),
    ):
        graph.add_node(name, judge, **interrupts_in(judge, wiring.options))
    graph.add_edge(START, "embedded_model").add_edge("language_model", wiring.end)
    return graph.add_conditional_edges("embedded_model", route, ["language_model", wiring.end])


def interrupts_in(graph: ItemGraph, options: Mapping[str, Any]) -> dict[str, Any]:
    """Of `compile`'s options, the interrupts at this graph's own nodes."""
    given = {when: options.get(when) for when in ("interrupt_before", "interrupt_after")}
    return {
        when: [name for name in names if name in graph.nodes or name not in STAGES + _OTHER_NODES]
        for when, names in given.items()
        if names and names != "*"
    }


def _new_graph(state: type[Any], output: type[Any] = PairOutput) -> ItemGraph:
    return ItemGraph(state, Context, input_schema=PairInput, output_schema=output)


def _stage(name: str, step: Node, needs: Collection[str] = ()) -> Node:
    """A step that fails notes its error, and one that needs it passes the pair on."""

    async def node(state: PairState, runtime: Runtime[Context]) -> PairState:
        try:
            is_skipped = any(state["errors"][earlier] for earlier in needs)
            return {"errors": {name: None}, **({} if is_skipped else await step(state, runtime))}
        except RowError as error:
            return {"errors": {name: f"{name.replace('_', ' ')}: {error}"}}

    return node
