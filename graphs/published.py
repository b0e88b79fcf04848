"""The published method with its ablations, and the baselines that the paper compares it with."""

from langgraph.graph import START, StateGraph

from a3e import nodes
from a3e.models.model import Model
from a3e.nodes import published
from a3e.prompts import Prompt, Prompts

from .a3e import wire_a3e
from .batch import Batch, Graph, each


def paper_graph(
    model: Model, prompts: Prompts, annotator: str, *, without: str | None = None
) -> Graph:
    """The stage that `without` names is asked as a bare question, with no example or guidance."""

    def prompt(stage: str) -> Prompt:
        return prompts[f"{'ablations' if stage == without else 'paper'}/{stage}"]

    return wire_a3e(
        entities=each(published.analyse_entities, model, prompt("entity_analysis")),
        mapping=each(published.map_sentences, model, prompt("sentence_mapping")),
        alignment=each(published.align_relations, model, prompt("relational_alignment")),
        conclusion=each(published.conclude_by_count, annotator),
    )


def baseline_graph(
    model: Model, prompts: Prompts, annotator: str, *, reasoning: bool, examples: int = 0
) -> Graph:
    ask = each(published.ask_for_label, model, prompts["baselines/label"], reasoning, examples)
    graph = StateGraph(Batch)
    graph.add_sequence([("question", ask), ("conclusion", each(nodes.conclude, annotator))])
    return graph.add_edge(START, "question")
