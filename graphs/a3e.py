"""The A3E state machine, and the default method that runs it on a language model."""

from langgraph.graph import END, START, StateGraph

from a3e import nodes
from a3e.models.model import Model
from a3e.prompts import Prompts

from .batch import Batch, Graph, Node, each


def wire_a3e(*, entities: Node, mapping: Node, alignment: Node, conclusion: Node) -> Graph:
    graph = StateGraph(Batch)
    graph.add_node("split_sentences", each(nodes.split_stories))
    graph.add_node("entity_analysis", entities)
    graph.add_node("sentence_mapping", mapping)
    graph.add_node("relational_alignment", alignment)
    graph.add_node("conclusion", conclusion)
    graph.add_edge(START, "split_sentences")
    graph.add_edge("split_sentences", "entity_analysis")
    graph.add_edge("split_sentences", "sentence_mapping")
    graph.add_edge(["entity_analysis", "sentence_mapping"], "relational_alignment")
    graph.add_edge("relational_alignment", "conclusion")
    graph.add_edge("conclusion", END)
    return graph


def a3e_graph(model: Model, prompts: Prompts, annotator: str) -> Graph:
    return wire_a3e(
        entities=each(nodes.analyse_entities, model, prompts["a3e/entity_analysis"]),
        mapping=each(nodes.map_sentences, model, prompts["a3e/sentence_mapping"]),
        alignment=each(nodes.align_relations, model, prompts["a3e/relational_alignment"]),
        conclusion=each(nodes.conclude, annotator),
    )
